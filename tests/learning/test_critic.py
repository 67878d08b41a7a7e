import jax
import numpy as np
import pandas as pd
from helpers import matching_game

import dtr_jax as dtr
from dtr_jax.data.task import Task, Treatment
from dtr_jax.learning.behaviour import Behaviour, BehaviourConfig
from dtr_jax.learning.critic import Casebook, Critic, CriticConfig, kernel, rehearsal
from dtr_jax.learning.critic.blend import shares_of
from dtr_jax.learning.critic.cases import Cases
from dtr_jax.learning.critic.neural import NeuralCritic, action_code
from dtr_jax.learning.loop import fit
from dtr_jax.learning.training_data import TrainingData

STAGE = Critic(CriticConfig(waves=24, memory_waves=4, steps=1500), Casebook(0.15))


def fitted(frame, stages=STAGE.stages):
    data = TrainingData.of(dtr.read(frame))
    return data, fit([Behaviour(BehaviourConfig(steps=50)), *stages], data)


def test_the_tiled_fit_equals_the_plain_equations():
    frame = matching_game(700)
    frame["terminal"] = ~frame.episode_id.duplicated(keep="last") & (
        frame.index % 5 > 0
    )
    data, results = fitted(frame, STAGE.stages[:1])
    rows, found = jax.device_get(data.transitions[0]), results["kernel_critic"]
    basis = found["basis"]
    _, log_behaviour, allowed = jax.device_get(STAGE.casebook.cases(data, results)[0])

    angles = np.float64(rows.features) @ basis["frequency"] + basis["phase"]
    every = basis["amplitude"] * np.cos(angles)
    keep = rows.complete
    f, following = every[keep], (rows.discount[:, None] * np.roll(every, -1, 0))[keep]
    reward, action, gram = rows.reward[keep], rows.action[keep], f.T @ f
    eye = np.diag(gram).mean() * np.eye(len(gram))
    taken, change = np.eye(3)[action], f - following
    solvers = [
        np.linalg.solve(f[own].T @ f[own] + 0.1 * gram + 0.003 * eye, f.T * own)
        for own in taken.T.astype(bool)
    ]
    u, noise = np.zeros((len(gram), 3)), 1
    for _ in range(3):
        merit = f @ u / noise + 0.01 * log_behaviour[keep]
        target = jax.nn.softmax(np.where(allowed[keep], merit / 0.02, -np.inf))
        shift = np.asarray(target) - taken
        # sum f (d + c) = weigh @ d, with d = reward - change @ w.
        weigh = f.T + sum((f.T * shift[:, a]) @ f @ solvers[a] for a in range(3))
        w = np.linalg.solve(weigh @ change + kernel.VALUE_RIDGE * eye, weigh @ reward)
        error = reward - change @ w
        u, noise = np.array([solver @ error for solver in solvers]).T, error.std()

    assert np.bincount(action).max() > kernel.TILE
    np.testing.assert_allclose(f @ found["advantage"], f @ u, atol=2e-3)
    np.testing.assert_allclose(found["noise"], noise, rtol=1e-2)


def test_the_critic_credits_an_action_that_pays_only_at_the_next_step():
    frame = matching_game(1500, longest=1).drop(columns="lab").assign(time=0, reward=0)
    paid = 1.0 * (frame.action == frame.sign + 1)
    later = frame.assign(
        time=1, sign=5 + paid, reward=paid, action=frame.action.to_numpy()[::-1]
    )
    data, results = fitted(pd.concat([frame, later]))

    guide, first = STAGE.guides(data, results)[1], data.validation.position == 0
    best = np.asarray(guide.target()).argmax(axis=1)
    np.testing.assert_array_equal(best[first], data.validation.values[first, 0] + 1)


def test_the_critic_stays_sound_where_actions_steer_the_state():
    # Random doses push a level about, and each step costs its distance from 0.
    generator = np.random.default_rng(0)
    action = generator.integers(5, size=(1000, 30))
    pushes = 0.5 * (action - 2) + generator.normal(0, 0.2, action.shape)
    level = np.c_[generator.normal(0, 3, 1000), pushes].cumsum(axis=1)
    columns = {"level": level[:, :-1], "action": action, "reward": -abs(level[:, 1:])}
    frame = pd.DataFrame({name: column.ravel() for name, column in columns.items()})
    data, results = fitted(frame.assign(episode_id=frame.index // 30))

    push = np.asarray(STAGE.guides(data, results)[1].target()).argmax(axis=1) - 2
    level = data.validation.values[:, 0]
    assert (push * level < 0)[abs(level) > 1].mean() > 0.95


def test_the_blend_trusts_the_critic_that_foresees_and_else_its_prior():
    *three, noise = np.random.default_rng(0).normal(size=(4, 5000))
    three = np.array(three)
    np.testing.assert_allclose(shares_of(three, three[1] + noise), [0, 1, 0], atol=0.03)
    for foreseen in (0 * three, three):
        shares = shares_of(foreseen, -three.sum(axis=0))
        np.testing.assert_allclose(shares, [3 / 8, 0, 5 / 8], atol=1e-6)
    # The prior's precision is 100 / 9, so (1 + 1) w = 0.7 + 0.3 for the first critic.
    by_hand = shares_of(np.array([[10 / 3], [0], [0]]), np.array([7 / 3]))
    np.testing.assert_allclose(by_hand, [0.5, 0, 0.5], atol=1e-6)
    stressed = shares_of(np.array([[10 / 3], [0], [0]]), np.array([7 / 3]), 3)
    np.testing.assert_allclose(stressed, [0.75, 0, 0.25], atol=1e-6)


def test_an_advantage_is_lowered_where_the_copies_differ(monkeypatch):
    # Two copies of a bold and a modest network, on one row with two actions.
    q = np.float32([[[0, 2]], [[5, 5]], [[0, 6]], [[7, 7]]])
    monkeypatch.setattr(NeuralCritic, "q", lambda *_: q)
    cases = Cases(None, np.log([[0.5, 0.5]]), None)
    stage = NeuralCritic(CriticConfig(copies=2, pessimism=0.5), STAGE.casebook)
    # The bold advantages are +-1 and +-3: a mean of +-2, and an s.d. of 1.
    found = stage.advantages(None, cases)
    np.testing.assert_allclose(found, [[[-2.5, 1.5]], [[0, 0]]], atol=1e-6)


def test_actions_share_terms_by_level_and_by_dose():
    doses = np.float32([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    levels = [[1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0], [0, 1, 0, 1]]
    linear, quadratic = doses.T, [[1, 1, 1, 1], [1, -1, -1, 1], [1, 1, 1, 1]]
    expected = np.vstack(
        [0.3 * np.eye(4), 0.5 * np.vstack([levels, linear, quadratic])]
    )
    np.testing.assert_allclose(action_code(doses), expected, rtol=1e-6)
    np.testing.assert_array_equal(action_code(np.eye(3)), np.eye(3))


def test_the_neural_critic_takes_over_where_waves_cannot_find_the_feature():
    frame = matching_game(1500)
    clutter = np.random.default_rng(0).normal(size=(len(frame), 30))
    data, results = fitted(frame.join(pd.DataFrame(clutter).add_prefix("x")))

    cases, right = STAGE.casebook.cases(data, results)[1], data.validation.values[:, 0]
    alone = kernel.advantages(results["kernel_critic"], cases).argmax(axis=1)
    blended = STAGE.guides(data, results)[1].merit.argmax(axis=1)
    assert (alone == right + 1).mean() < 0.5 < 0.75 < (blended == right + 1).mean()


def titration(stays, seed=0):
    """A dose from 0 to 3 lowers a level, and each step costs its distance from 0.

    The logged care leans to low doses, whatever the level."""
    generator = np.random.default_rng(seed)
    action = generator.choice(4, (stays, 6), p=[0.55, 0.3, 0.1, 0.05])
    pushes = 1 - action + generator.normal(0, 0.1, action.shape)
    level = np.c_[generator.normal(0, 2, stays), pushes].cumsum(axis=1)
    columns = {"level": level[:, :-1], "action": action, "reward": -abs(level[:, 1:])}
    frame = pd.DataFrame({name: column.ravel() for name, column in columns.items()})
    return frame.assign(episode_id=frame.index // 6)


DOSED = Task(treatments={"drug": Treatment(levels=(0, 1, 2, 3))})
REHEARSED = CriticConfig(waves=24, steps=1, hidden=(32, 32), rehearsal_steps=1500)


def test_rehearsal_finds_the_dose_where_the_other_networks_learned_nothing(monkeypatch):
    monkeypatch.setattr(rehearsal, "FEWEST_ROWS", 0)
    monkeypatch.setattr(rehearsal, "REPLAYED_ROWS", 6000)
    stage = Critic(REHEARSED, Casebook(0.01))
    data = TrainingData.of(dtr.read(titration(800), DOSED))
    results = fit([Behaviour(BehaviourConfig(steps=50)), *stage.stages], data)

    cases, level = stage.casebook.cases(data, results)[1], data.validation.values[:, 0]
    rehearsed = rehearsal.Rehearsal(stage.config, stage.casebook)
    own = rehearsed.advantage(results["critic"]["rehearsed"], cases).argmax(axis=1)
    assert (own == np.round(level + 1).clip(0, 3)).mean() > 0.85
    _, bold, _, share = results["critic"]["shares"]
    assert share > 0.1 > bold


def test_rehearsal_needs_doses_many_rows_step_rewards_and_no_early_endings():
    def suits(frame, task=DOSED, config=REHEARSED):
        data = TrainingData.of(dtr.read(frame, task))
        return rehearsal.Rehearsal(config, STAGE.casebook).suits(data)

    frame = titration(6000)
    assert suits(frame)
    assert not suits(frame, config=CriticConfig())
    assert not suits(frame, task=Task())
    assert not suits(frame[:6000])
    shorter = frame[frame.index % 60 != 59]
    assert not suits(shorter)
    assert suits(shorter.assign(terminal=shorter.index % 6 == 5))
    assert not suits(frame.assign(reward=frame.reward * (frame.index % 6 == 5)))
