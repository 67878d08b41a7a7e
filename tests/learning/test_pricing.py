"""Replays of logged stays under another policy, and the prices set on them."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import dtr_jax as dtr
from dtr_jax.learning.counterfactual import Script, replay
from dtr_jax.learning.dynamics import Dynamics, Grid, Trends, fit_dynamics
from dtr_jax.learning.networks import mlp_head
from dtr_jax.learning.pricing import greedy_price, margins, softmax_price
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.policy.policy import Policy
from dtr_jax.settings import build

TASK = build(dtr.Task, {"treatments": {"drug": {"levels": [0, 1]}}})
INF = np.inf


def treat(chance, stays, seed):
    """The drug raises `level` by a hidden response, brings on a rash, and keeps the
    patient in. `lab` has gaps, and records are cut off after eight rows."""
    generator, rows = np.random.default_rng(seed), []
    response, age = generator.uniform(0.5, 1.5, stays), generator.normal(60, 9, stays)
    level, rash, time = np.zeros((3, stays))
    there = np.ones(stays, bool)
    for _ in range(8):
        action = 1 * (generator.random(stays) < chance)
        ends = generator.random(stays) < np.where(action, 0.05, 0.2)
        lab = generator.normal(10 * level, 1)
        lab[generator.random(stays) < 0.5] = np.nan
        row = pd.DataFrame({"episode_id": range(stays), "time": time, "action": action})
        row = row.assign(level=level, rash=rash, age=age, lab=lab, terminal=1 * ends)
        rows.append(row.assign(reward=1)[there])
        there &= ~ends
        time = time + generator.uniform(1, 3, stays)
        level = 0.5 * level + response * action + generator.normal(0, 0.2, stays)
        rash = 1.0 * (generator.random(stays) < np.where(action, 0.4, 0.1))
    return pd.concat(rows)


def always_treat(data):
    """The training rows and their weights, had the drug always been given."""
    rules = data.problem.hard_rules(data.scaler)
    inputs = data.transitions[0].features.shape[1]
    layer = {"kernel": np.zeros((inputs, 2), "f"), "bias": np.float32([0, 1])}
    policy = Policy(rules.history, mlp_head({"layer0": layer}), rules)
    model, cases = fit_dynamics(data, seed=0)
    script = Script.of(jax.random.key(0), model, data.train, cases)
    replayed = jax.device_get(jax.jit(replay)(model, policy, script))
    seen, weight = jax.tree.map(
        lambda x: x.swapaxes(0, 1)[script.real.T],
        (replayed.observation, replayed.weight),
    )
    values = np.where(seen.measured, seen.values, np.nan)
    return pd.DataFrame(values, columns=data.train.features), weight


@pytest.fixture(scope="module")
def always_treated():
    data = TrainingData.of(dtr.read(treat(0.6, 3000, seed=0), task=TASK))
    return data.train, *always_treat(data)


def test_a_replay_matches_true_stays_under_a_policy_unlike_the_logs(always_treated):
    logs, rows, weight = always_treated
    true = treat(1, 20_000, seed=1)

    # Rows a stay: (1 - 0.95^8) / 0.05 = 6.73, against 5.5 in the logs.
    assert weight.sum() / len(logs) == pytest.approx(6.73, rel=0.05)
    for event in ("level > 2", "rash == 1", "lab > 15"):
        share = np.average(rows.eval(event), weights=weight)
        assert share == pytest.approx(true.eval(event).mean(), rel=0.1), event


def test_a_stay_is_replayed_as_logged_until_an_action_differs(always_treated):
    logs, rows, _ = always_treated
    logged = pd.DataFrame({name: logs.column(name) for name in rows})
    skipped = pd.Series(1 - logs.action)
    on_script = skipped.groupby(logs.stay).cumsum() == skipped

    assert (on_script & (logs.position > 3)).sum() > 100
    pd.testing.assert_frame_equal(rows[on_script], logged[on_script])
    first_off = ~on_script & on_script.shift(fill_value=False)
    gain = (rows.level - logged.level)[first_off]
    assert gain.mean() == pytest.approx(1, abs=0.05)  # The mean response.
    assert rows.age.equals(logged.age) and rows.isna().equals(logged.isna())
    assert set(rows.rash) == {0, 1}


@pytest.mark.parametrize(("stays", "expected"), [(15, [4, 0]), (14, [3, 3])])
def test_rows_that_recur_ten_times_are_the_only_states(stays, expected):
    frame = pd.DataFrame({"episode_id": np.arange(stays).repeat(2), "reward": 0})
    x, y = np.resize([[0, 0], [4, 0], [0, 8]], (len(frame), 2)).T
    logs = dtr.read(frame.assign(x=x, y=y, action=frame.episode_id % 2), task=TASK)
    trends = Trends.of(logs)
    model = Dynamics(trends, Grid.of(logs, trends), None, None, None)

    assert model.nearest_state(np.float32([3, 3])).tolist() == expected


def test_margins_compare_the_best_allowed_actions_of_each_kind():
    scores = jnp.array([[1.0, 4, 2]] * 4)
    allowed = jnp.array([[1, 1, 1], [1, 0, 1], [0, 1, 1], [0, 0, 0]], bool)
    breaks = jnp.array([[[0, 1, 1], [0, 0, 1]]] * 4, bool)

    found = jax.jit(margins, static_argnums=3)(scores, allowed, breaks, True)

    assert found.tolist() == [[4 - 1, 2 - 4], [2 - 1, 2 - 1], [INF, 2 - 4], [-INF] * 2]


@pytest.mark.parametrize(
    ("worth", "limit", "price"),
    [
        ([2, 8, 4, -1], 0.55, 3),  # 8 and 4 weigh 0.5, and 2 would make it 0.6.
        ([2, 8, 4, -1], 0.65, 0),  # All that gain by breaking the rule may.
        ([2, 8, 4, -1], 0.15, 8.4),
        ([4, 8, 4, -INF], 0.55, 6),  # Tied rows go together.
        ([2, 8, 4, INF], 0.3, 8.4),  # The limit cannot be met.
        ([-INF, INF, INF, INF], 0.3, 0),  # No price changes anything.
    ],
)
def test_a_greedy_policys_price_admits_the_rows_worth_most(worth, limit, price):
    weight = np.float32([0.1, 0.2, 0.3, 0.4])

    found = jax.jit(greedy_price)(np.float32(worth), weight, limit)

    assert found == pytest.approx(price)


def test_a_softmax_policys_price_brings_its_chances_to_the_limit():
    worth, weight = np.float32([0, -INF]), np.float32([0.5, 0.5])
    price = jax.jit(softmax_price)

    # Half the rows never break the rule, so the others may at odds of 1 to 4.
    assert price(worth, weight, 0.1) == pytest.approx(np.log(4), rel=1e-4)
    assert price(worth, weight, 0.3) == 0


def test_stays_in_which_nothing_changes_are_replayed_unchanged():
    frame = pd.DataFrame({"episode_id": np.arange(20).repeat(2), "reward": 0})
    frame = frame.assign(age=frame.episode_id, action=frame.episode_id % 2)
    data = TrainingData.of(dtr.read(frame, task=TASK))

    rows, _ = always_treat(data)

    assert rows.age.tolist() == data.train.column("age").tolist()
