"""Each baseline learns, keeps the rules, and drops them only when told to."""

import dataclasses
from contextlib import contextmanager
from functools import cache

import chex
import jax
import numpy as np
import pandas as pd
import pytest
from helpers import TINY
from sklearn.linear_model import LogisticRegression

import dtr_jax as dtr
from dtr_jax.baselines.reinforce import Reinforce, ReinforceConfig
from dtr_jax.learning.stage import Method
from dtr_jax.learning.training_data import Problem, TrainingData
from dtr_jax.runs.methods import BUILT_IN, find_method
from dtr_jax.runs.recorder import Recorder
from dtr_jax.runs.safety import bound_policy
from dtr_jax.settings import build

DRUG = {"discount": 0.9, "treatments": {"drug": {"levels": [0, 5, 10]}}}
HIGH_LAB = {
    "name": "high lab",
    "when": {"feature": "lab", "above": 60},
    "then": {"treatment": "drug", "at_most": 5},
}
TASK = build(dtr.Task, DRUG | {"constraints": [HIGH_LAB]})
CRITICS = {key: x for key, x in TINY["metro"].items() if key.startswith("critic.")}
SMALL = {"behaviour.steps": 200, "steps": 1000, "batch_size": 64, "hidden": [32]}
Q = SMALL | {"slow_rate": 0.05, "learning_rate": 0.01}
MODEL = {"model": {"steps": 2500, "batch_size": 64, "learning_rate": 0.01}}
SETTINGS = {
    "dqn": Q,
    "dueling-dqn": Q,
    "cql": Q,
    "iql": Q,
    "a2c": SMALL | {"learning_rate": 0.01},
    "mbrl-bnn": SMALL | MODEL | {"steps": 200, "horizon": 3, "learning_rate": 0.01},
    "mbrl-ehr": Q | {"candidates": 64},
    "kernel-critic": CRITICS | {"behaviour.steps": 200},
    "critic": CRITICS | {"behaviour.steps": 200},
}


def late_game(stays, seed):
    """The action `sign` + 1 earns 1, paid a row later, so only a learner that looks
    ahead can find it. The logged care takes the action after it 60% of the time."""
    generator = np.random.default_rng(seed)
    stay = np.repeat(np.arange(stays), generator.geometric(0.2, stays).clip(max=16))
    sign = generator.integers(-1, 2, len(stay))
    miss = generator.choice(3, len(stay), p=[0.2, 0.6, 0.2])
    due = 1.0 * (np.roll(miss, 1) == 0) * (np.roll(stay, 1) == stay)
    return pd.DataFrame(
        {
            "episode_id": [f"{seed}-{i}" for i in stay],
            "action": (sign + 1 + miss) % 3,
            "sign": 1.0 * sign,
            "lab": generator.normal(50, 10, len(stay)),
            "due": due,
            "reward": due,
            "behavior_prob": np.where(miss == 1, 0.6, 0.2),
        }
    )


LOGS, FRESH = late_game(1000, 0), late_game(200, 1)
BARRED, BEST = FRESH.lab > 60, FRESH.sign + 1


def train(method, changes=(), out=None, **options):
    options = {"preset": "quick", "task": TASK} | options
    return dtr.train(method, LOGS, out, set=changes, **options)


@cache
def trained(method):
    return train(method, SETTINGS[method])


def chances(run):
    return run.predict(FRESH).filter(regex=r"^p_").to_numpy()


@contextmanager
def stopped_in_the_longest_stage(run):
    """Training stores one checkpoint, from the stage's second half, and stops."""
    stages = run.manifest.stages
    name = max(reversed(stages), key=stages.get)
    middle = run.manifest.ends[name] - stages[name] / 2

    def save_then_stop(recorder, checkpoint):
        if checkpoint.step > middle:
            recorder._folder.save(checkpoint)
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Recorder, "reached", save_then_stop)
        yield


def check_learned_within_the_rules(run, least=0.9):
    advice = run.predict(FRESH)
    assert (advice.action == BEST)[~BARRED].mean() > least
    assert (BEST[BARRED] == 2).sum() > 20  # Breaking the rule would pay.
    assert (advice.p_2[BARRED] == 0).all()
    assert (advice.filter(regex=r"^p_").sum(axis=1) == 1).all()


@pytest.mark.parametrize("method", SETTINGS)
def test_a_late_reward_is_learned_within_the_rules_and_after_a_stop(
    method, tmp_path, capsys
):
    run = trained(method)
    check_learned_within_the_rules(run)

    with stopped_in_the_longest_stage(run):
        train(method, SETTINGS[method], tmp_path)
    resumed = train(method, SETTINGS[method], tmp_path)
    assert "resuming from step" in capsys.readouterr().err
    chex.assert_trees_all_equal(resumed.results, run.results)


def test_the_rules_follow_the_imagined_patient():
    run = trained("mbrl-bnn")
    data, key = TrainingData.of(dtr.read(LOGS, TASK)), jax.random.key(0)
    stage, column = Reinforce(ReinforceConfig()), run.manifest.features.index("lab")

    seen = jax.jit(stage.imagine)(key, *stage.init(key, data, run.results))

    seen, scaler = jax.device_get(seen), data.scaler
    lab = seen.features[..., column] / scaler["gain"][column] + scaler["mean"][column]
    assert ((lab[1:] > 60) & (lab[0] < 60)).sum() > 100
    np.testing.assert_array_equal(seen.allowed[..., 2], lab <= 60)
    assert (seen.action[lab > 60] != 2).all()
    # A fifth of the stays end at each step, and the discount is 0.9.
    assert seen.weight[1].mean() == pytest.approx(0.8 * 0.9, abs=0.04)


def test_bcq_keeps_to_the_actions_that_pass_its_threshold():
    # The best action is logged a third as often as the likeliest.
    advice = train("bcq", Q | {"support": 0.7}).predict(FRESH)
    assert (advice.action == (BEST + 1) % 3)[~BARRED].mean() > 0.95


@pytest.mark.parametrize("method", ["bc", "logistic-bc"])
def test_a_clone_draws_its_actions_as_the_logged_care_does(method):
    run = train(method, {"steps": 200, "learning_rate": 0.03})
    found = chances(run)
    usual = found[np.arange(len(FRESH)), (BEST.astype(int) + 1) % 3]

    if method == "bc":
        assert usual[~BARRED].mean() == pytest.approx(0.6, abs=0.04)
    else:
        model = LogisticRegression().fit(LOGS[["sign"]], LOGS.action)
        gap = np.abs(found - model.predict_proba(FRESH[["sign"]]))
        assert gap[~BARRED].mean() < 0.03
    assert (found[BARRED, 2] == 0).all()
    np.testing.assert_allclose(found.sum(axis=1), 1, rtol=1e-6)


def test_random_is_even_over_the_allowed_actions_and_is_evaluated_as_such(tmp_path):
    train("random", out=tmp_path)
    run = dtr.load(tmp_path)
    expected = np.where(BARRED.to_numpy()[:, None], [0.5, 0.5, 0], 1 / 3)

    result = dtr.evaluate(run, FRESH, split="all")

    np.testing.assert_allclose(chances(run), expected, rtol=1e-6)
    ratio = expected[np.arange(len(FRESH)), FRESH.action] / FRESH.behavior_prob
    steps = ratio.groupby(FRESH.episode_id)
    pdis = (steps.cumprod() * 0.9 ** steps.cumcount() * FRESH.reward).sum() / 200
    assert result.estimates["pdis"].value == pytest.approx(pdis, rel=1e-4)
    assert result.subgroups[0].contraindicated.policy == 0
    assert result.most_probable.policy.endswith("most probable action")
    assert result.most_probable.ess != result.ess


def test_an_unmasked_run_says_so_ignores_the_rules_and_is_held_to_them(
    tmp_path, capsys
):
    train("dqn", Q | {"masked": False}, tmp_path)
    run = dtr.load(tmp_path)
    advice = run.predict(FRESH)

    assert "without the task's rules" in capsys.readouterr().err
    assert (advice.action == BEST).mean() > 0.9
    assert (advice.unchecked_rules == "high lab").all()
    broken = (BARRED & (advice.action == 2)).mean()
    counted = dtr.evaluate(run, FRESH, split="all").subgroups[0].contraindicated
    assert counted.policy == pytest.approx(broken) and broken > 0.03
    unruled = train("dqn", Q, task=build(dtr.Task, DRUG))
    chex.assert_trees_all_equal(run.results, unruled.results)


def test_an_unmasked_run_pays_no_price_for_soft_rules():
    soft = build(dtr.Task, DRUG | {"constraints": [HIGH_LAB | {"limit": 0.01}]})
    run = train("random", {"masked": False}, task=soft)
    np.testing.assert_allclose(chances(run), 1 / 3, rtol=1e-6)


def test_a_policy_that_draws_its_actions_ends_at_a_soft_rules_limit():
    top = {"name": "top dose", "then": HIGH_LAB["then"], "limit": 0.1}
    run = train("random", task=build(dtr.Task, DRUG | {"constraints": [top]}))
    assert chances(run)[:, 2].mean() == pytest.approx(0.1, rel=0.1)


def test_a_key_of_the_same_name_does_not_free_a_method_of_ones_own():
    own = dataclasses.make_dataclass("Own", ["masked"])(masked=False)
    run = train("random")
    method = Method(presets={}, stages=list, policy=lambda *_: run.policy)
    problem = Problem(run.manifest.features, 3, TASK)

    rules = bound_policy(method, own, problem, run.results).rules

    assert rules.constraints.forbids.any()


def test_metro_learns_without_evolution():
    changes = CRITICS | {
        "behaviour.steps": 200,
        "refinement.steps": 600,
        "similarity.clusters": 1,
    }
    run = train("metro", changes, preset="no-de")

    check_learned_within_the_rules(run)
    assert not run.results["search"]["layer0"]["bias"].any()  # As first drawn.


def test_a_trial_draws_random_actions_and_counts_those_that_break_rules():
    logs = dtr.simulate("t2d", episodes=30)
    runs = [dtr.train("random", logs, set={"masked": x}) for x in (True, False)]

    _, control, *_, masked, unmasked = dtr.trial(runs, episodes=500).arms

    assert masked.contraindicated == 0 and masked.volatility > 2
    assert unmasked.contraindicated == control.contraindicated > 0.1
    assert unmasked.true_value.value == pytest.approx(control.true_value.value)


@pytest.mark.slow
@pytest.mark.parametrize(
    "method", sorted(set(BUILT_IN) - {"meddreamer", "random", "bc", "logistic-bc"})
)
def test_each_quick_preset_learns_and_is_stored_whole(method, tmp_path):
    changes = {"search.generations": 100} if method.endswith("-es") else {}
    run = train(method, changes, tmp_path)

    # The clone gets none right. CMA-ES stalls with one of the three signs unlearned.
    check_learned_within_the_rules(run, 0.6 if method == "cma-es" else 0.9)
    pd.testing.assert_frame_equal(dtr.load(tmp_path).predict(FRESH), run.predict(FRESH))


@pytest.mark.slow
@pytest.mark.parametrize(
    "preset", [name for name in find_method("metro").presets if "no-" in name]
)
def test_each_ablation_trains_and_only_no_safety_breaks_the_rules(preset):
    steps = 0 if preset.endswith("no-dqn") else 3000
    generations = 0 if preset.endswith("no-de") else 20
    changes = {"refinement.steps": steps, "search.generations": generations}
    run = train("metro", TINY["metro"] | changes, preset=preset)
    assert chances(run)[BARRED, 2].any() == preset.endswith("no-safety")
