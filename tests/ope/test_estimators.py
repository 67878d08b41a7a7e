import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import matching_game
from scipy import sparse, stats

import dtr_jax as dtr
from benchmarks import jobs, our_ope
from dtr_jax.ope.estimators import Estimators, QFit
from dtr_jax.ope.intervals import Resamples


def draws_of(episodes, ratio, fit=None, member=None):
    zeros = np.zeros(len(episodes))
    estimators = Estimators(
        episodes, np.array(ratio, float), Resamples(episodes.patient), member
    )
    fit = fit or QFit(zeros, episodes.reward, zeros)
    return estimators, estimators((episodes.reward, episodes.task.discount, fit))[0]


def estimate(*arguments):
    estimators, draws = draws_of(*arguments)
    return {name: draw[0] for name, draw in draws.items()} | {"ess": estimators.ess}


def two_stays():
    frame = pd.DataFrame(
        {"episode_id": [*"abb"], "action": 0, "reward": [1, 0, 4], "x": 0}
    )
    return dtr.read(frame, dtr.Task(discount=1))


def test_two_stays_by_hand():
    # Weights: a 2; b 1, then 0.5. With Q(a0) = 2, Q(b0) = 3, Q(b1) = 1 and V = Q:
    fit = QFit(np.array([2.0, 3.0]), np.array([1 - 2, 0 + 1 - 3, 4 - 1.0]), np.zeros(2))
    assert estimate(two_stays(), [2, 1, 0.5], fit) == pytest.approx(
        {
            "logged": 2.5,
            "is": (2 * 1 + 0.5 * 4) / 2,
            "pdis": 2,
            "wis": 4 / 2.5,
            "cwpdis": 2 / 3 + 2 / 2.5,
            "fqe": 2.5,
            "dr": 2.5 + (-2 - 2 + 1.5) / 2,
            "wdr": 2.5 + (-2 - 2) / 3 + 1.5 / 2.5,
            "weight": 1.25,
            "ess": 2.5**2 / 4.25,
        }
    )


def test_the_ess_of_a_step_counts_finished_stays():
    estimators, _ = draws_of(two_stays(), [2, 1, 0.5])
    assert estimators.ess_by_step() == pytest.approx([3**2 / 5, 2.5**2 / 4.25])


def test_equal_stays_match_scope_rl():
    # From scope-rl 0.2.1, by `python -m benchmarks.peers.run_scope_rl reference`.
    reference = {
        "is": 3.1374378802328953,
        "pdis": 2.9178007875277445,
        "wis": 2.7354442235454544,
        "cwpdis": 2.6879437866847757,
        "fqe": 0.4948552245176471,
        "dr": 2.7452830521973675,
        "wdr": 2.5825785675491875,
    }
    sizes = jobs.EstimationSizes(stays=50, length=6, actions=4)
    found = our_ope.estimate(
        our_ope.episodes_of(sizes), jobs.logged_stays(sizes), sizes.discount
    )
    values = {name: found[name].value for name in reference}
    assert values == pytest.approx(reference, rel=1e-8)


def test_weighted_estimates_are_undefined_when_no_stay_is_followed_to_its_end():
    found = estimate(two_stays(), [0, 1, 0])
    assert np.isnan([found["wis"], found["cwpdis"]]).all()
    assert found["ess"] == found["is"] == 0


def test_the_logged_policy_scores_the_mean_return():
    episodes = dtr.read(matching_game(50))
    found = estimate(episodes, np.ones(len(episodes.action)))
    mean = (episodes.reward * 0.99**episodes.position).sum() / 50
    for name in ("logged", "is", "pdis", "wis", "cwpdis", "dr", "wdr"):
        assert found[name] == pytest.approx(mean)
    assert found["ess"] == pytest.approx(50)


@pytest.mark.parametrize("seed", range(8))
def test_a_resample_equals_padded_sums_over_the_repeated_stays(seed, monkeypatch):
    monkeypatch.setattr("dtr_jax.ope.estimators.SPAN", [1, 2, 4, 1024][seed % 4])
    generator = np.random.default_rng(seed)
    episodes = dtr.read(matching_game(25, seed))
    steps = len(episodes.action)
    ratio = generator.choice([0, 0.5, 1, 3], steps, p=[0.1, 0.3, 0.3, 0.3])
    fit = QFit(generator.random(25), generator.normal(size=steps), np.zeros(25))
    member, draw = generator.random(25) < 0.8, generator.integers(1, 1001)
    counts = Resamples(episodes.patient).sums(np.eye(25))[:, draw].astype(int) * member

    estimators, draws = draws_of(episodes, ratio, fit, member)

    found = {name: each[draw] for name, each in draws.items()}

    def padded(values, fill):
        table = np.full((25, 6), float(fill))
        table[episodes.stay, episodes.position] = values
        return np.repeat(table, counts, axis=0)

    w, start = padded(ratio, 1).cumprod(axis=1), np.repeat(fit.start, counts).mean()
    r, d = (
        padded(x, 0) * 0.99 ** np.arange(6) for x in (episodes.reward, fit.residual)
    )
    assert found["is"] == pytest.approx((w[:, -1] * r.sum(1)).mean())
    assert found["pdis"] == pytest.approx((w * r).sum(1).mean())
    assert found["wis"] == pytest.approx(np.average(r.sum(1), weights=w[:, -1]))
    assert found["cwpdis"] == pytest.approx((w * r / w.sum(0)).sum())
    assert found["dr"] == pytest.approx(start + (w * d).sum(1).mean())
    assert found["wdr"] == pytest.approx(start + (w * d / w.sum(0)).sum())
    counts = 1 * member
    w = padded(ratio, 1).cumprod(axis=1)
    ess = w.sum(0) ** 2 / (w**2).sum(0)
    assert estimators.ess_by_step() == pytest.approx(ess[: episodes.lengths.max()])


def test_a_very_long_stay_is_weighed_in_little_memory():
    lengths = [20_000, *[3] * 40]
    stay = np.repeat(np.arange(41), lengths)
    frame = pd.DataFrame({"episode_id": stay, "action": 0, "x": 0, "reward": 1})
    episodes = dtr.read(frame, dtr.Task(discount=1))

    tracemalloc.start()
    found = estimate(episodes, np.ones(len(stay)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert found["cwpdis"] == pytest.approx(np.mean(lengths))
    assert peak < 20_000 * 1001 * 8 / 2  # Half of one array of every step's draws.


def test_several_rewards_at_once_equal_each_alone():
    episodes, generator = dtr.read(matching_game(25)), np.random.default_rng(0)
    ratio, *terms = generator.random((5, len(episodes.action)))
    asked = [
        (terms[n], discount, QFit(np.ones(25), terms[n + 2], np.zeros(25)))
        for n, discount in enumerate([0.5, 1.0])
    ]
    estimators, _ = draws_of(episodes, ratio)
    np.testing.assert_equal(estimators(*asked), [estimators(x)[0] for x in asked])


def test_weights_past_float64_leave_the_weighted_estimates_right():
    frame = pd.DataFrame({"episode_id": np.repeat([1, 2], 1000), "action": 0, "x": 0})
    episodes = dtr.read(frame.assign(reward=frame.episode_id), dtr.Task(discount=1))
    found = estimate(episodes, np.full(2000, 25.0))
    assert [found["wis"], found["cwpdis"], found["ess"]] == pytest.approx(
        [1500, 1500, 2]
    )


def test_a_patients_stays_are_resampled_together():
    counts = Resamples(np.array([*"abac"])).sums(np.eye(4))
    assert counts.shape == (4, 1001)
    assert (counts[:, 0] == 1).all() and counts[0].std() > 0.5
    np.testing.assert_array_equal(counts[0], counts[2])
    np.testing.assert_array_equal(counts[1:].sum(axis=0), 3)


def test_resamples_agree_with_scipys_bootstrap_and_are_uncorrelated():
    values = np.sort(np.random.default_rng(0).exponential(size=500))
    means = Resamples(np.arange(500)).sums(values[:, None])[0, 1:] / 500

    theirs = stats.bootstrap([values], np.mean, rng=0).bootstrap_distribution
    assert stats.ks_2samp(means, theirs).pvalue > 0.05
    assert len(set(means)) == 1000
    turns = np.corrcoef(means.reshape(10, 100))[np.triu_indices(10, 1)]
    assert abs(turns.mean()) < 0.05


def test_sparse_terms_give_the_sums_of_dense_ones():
    generator = np.random.default_rng(0)
    terms = generator.random((200, 6)) * (generator.random((200, 6)) < 0.5 ** np.r_[:6])
    resamples = Resamples(generator.integers(150, size=200))
    np.testing.assert_allclose(
        resamples.sums(sparse.csr_array(terms)), resamples.sums(terms)
    )
