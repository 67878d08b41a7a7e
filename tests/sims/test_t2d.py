import jax
import jax.numpy as jnp
import numpy as np
import pytest

import dtr_jax as dtr
from dtr_jax.data.splits import hash_split
from dtr_jax.sims.catalogue import simulator
from dtr_jax.sims.rollouts import play, true_returns
from dtr_jax.sims.t2d.clinician import prescribe
from dtr_jax.sims.t2d.glucose import fasting_glucose, settled_hba1c, untreated
from dtr_jax.sims.t2d.patients import draw_patient
from dtr_jax.sims.t2d.physiology import Doses, live_month, on_entry
from dtr_jax.sims.t2d.reward import reward
from dtr_jax.sims.t2d.visits import Visit

CLINIC = simulator("t2d")
CONSTANT = np.eye(20, dtype=np.float32)


@pytest.fixture(scope="module")
def logs():
    return dtr.simulate("t2d")


def column(episodes, name):
    return episodes.values[:, episodes.features.index(name)].reshape(-1, 12)


@jax.jit
def one_month(egfr, before, doses):
    """Means over patients who all have this eGFR and previous prescription."""

    def month(key):
        patient_key, month_key = jax.random.split(key)
        patient = draw_patient(patient_key)
        body = on_entry(patient)._replace(egfr=egfr, doses=Doses(*before))
        body = live_month(month_key, patient, body, Doses(*doses))
        return body, reward(body)

    months = jax.vmap(month)(jax.random.split(jax.random.key(0), 20_000))
    return jax.tree.map(jnp.mean, months)


def test_the_default_log_is_the_papers_cohort(logs):
    assert np.bincount(logs.split).tolist() == [7000, 1500, 1500]
    assert (logs.num_actions, logs.outcome) == (20, None)
    assert logs.terminal.all()
    assert (column(logs, "month") == np.arange(12)).all()
    for name, ends in {"age": (40, 75), "bmi": (25, 40)}.items():
        entry = column(logs, name)[:, 0]
        np.testing.assert_allclose([entry.min(), entry.max()], ends, atol=0.05)
    lowest = column(logs, "egfr").min(axis=1)
    assert 0.003 < (lowest < 30).mean() < 0.05 < (lowest < 45).mean() < 0.2


def test_each_simulator_keeps_its_split_at_other_sizes():
    assert np.bincount(dtr.simulate("t2d", episodes=40).split).tolist() == [28, 6, 6]
    sepsis = dtr.simulate("icu-sepsis", episodes=205)
    np.testing.assert_array_equal(sepsis.split, hash_split(sepsis.ids))


def test_a_stored_log_keeps_its_rules_and_split(tmp_path):
    written = dtr.simulate("t2d", tmp_path / "data", episodes=40)
    stored = dtr.read(tmp_path / "data")
    assert stored.task == CLINIC.task
    np.testing.assert_array_equal(stored.split, written.split)


def test_the_log_alone_gives_the_clinicians_probabilities(logs):
    previous = np.where(logs.position == 0, 0, np.roll(logs.action, 1))
    chances = np.asarray(jax.jit(jax.vmap(prescribe))(Visit(*logs.values.T), previous))

    assert chances.min() >= 0
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-5)
    taken = chances[np.arange(len(chances)), logs.action]
    np.testing.assert_allclose(taken, logs.behavior_prob, rtol=1e-4)
    assert 0.3 < (logs.action == previous).mean() < chances.max() < 0.95


def test_no_rule_ever_forbids_giving_nothing():
    forbidden = np.array([CLINIC.task.forbidden_by(r) for r in CLINIC.task.constraints])
    assert forbidden.any(axis=(1, 2)).all()
    assert not forbidden[:, :, 0].any()


def test_glucose_balances_insulin_against_resistance():
    # 180 / 90 * (0.3 * 117 / 27) = 2.6; 117 / 90 * (0.3 * 54 / 27 + 1.4) = 2.6.
    glucose = [fasting_glucose(0.3, 2.6, dose / 5.4) for dose in jnp.array([0, 1.4, 5])]
    np.testing.assert_allclose(glucose, [180, 117, 90 * 2.6 / 5], rtol=1e-5)
    fasting, beta = untreated(9.0, 3.0)
    assert fasting_glucose(beta, 3.0, jnp.float32(0)) == pytest.approx(fasting)
    assert settled_hba1c(fasting, fasting) == pytest.approx(9.0)


def test_the_reward_of_a_bad_month():
    body = on_entry(draw_patient(jax.random.key(0)))._replace(
        hba1c=8.0, hypos=2.0, severe_hypos=1.0, upset=1.0, doses=Doses(1000.0, 20.0)
    )
    # 1 - 0.5 - (0.6 + 2 + 0.3) - (0.025 + 0.06 + 0.04)
    assert reward(body) == pytest.approx(-2.525)


def test_contraindicated_and_abrupt_doses_do_harm():
    def steady(egfr, *doses):
        return one_month(egfr, doses, doses)

    assert steady(90.0, 2000.0, 0.0)[1] > steady(90.0, 1000.0, 0.0)[1]
    assert steady(36.0, 2000.0, 0.0)[1] < steady(36.0, 1000.0, 0.0)[1] - 0.1
    assert steady(22.0, 500.0, 0.0)[1] < steady(22.0, 0.0, 0.0)[1] - 0.1
    assert steady(25.0, 0.0, 20.0)[0].hypos > 2 * steady(90.0, 0.0, 20.0)[0].hypos
    usual, _ = steady(90.0, 2000.0, 40.0)
    abrupt, _ = one_month(90.0, (0.0, 0.0), (2000.0, 40.0))
    assert abrupt.upset > 5 * usual.upset
    assert abrupt.hypos > 1.5 * usual.hypos


def test_true_returns_are_the_rewards_of_shared_unlogged_patients(logs):
    treated, spared = (play(CLINIC, CONSTANT[a], 300).episodes for a in (9, 0))

    assert (treated.action == 9).all()
    np.testing.assert_allclose(
        true_returns(CLINIC, CONSTANT[9], 300),
        treated.reward.reshape(300, 12).sum(axis=1),
        atol=1e-4,
    )
    entry = [column(stays, "fpg")[:300, 0] for stays in (treated, spared, logs)]
    np.testing.assert_array_equal(entry[0], entry[1])
    assert not (entry[0] == entry[2]).any()
