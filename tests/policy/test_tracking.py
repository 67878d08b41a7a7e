from unittest.mock import Mock

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import matching_game

import dtr_jax as dtr
from benchmarks import usage
from dtr_jax.policy import tracking
from dtr_jax.policy.scaler import fit_scaler, standardise
from dtr_jax.policy.trackers import LastValues
from dtr_jax.policy.tracking import rows_of, track


@pytest.mark.parametrize(("stays", "longest"), [(1, 1), (3, 70), (90, 6), (900, 5)])
def test_last_values_match_a_forward_fill_within_each_stay(stays, longest):
    frame = matching_game(stays, longest=longest)
    episodes = dtr.read(frame)
    scaler = fit_scaler(dtr.read(matching_game()))

    features = track(LastValues.create(scaler, 3), rows_of(episodes))

    by_stay = frame.groupby("episode_id")
    filled = (by_stay[["sign", "lab"]].ffill() - scaler["mean"]) * scaler["gain"]
    previous = by_stay.action.shift().to_numpy()[:, None] == np.arange(3)
    expected = np.c_[filled.fillna(0), frame.lab.isna(), previous]
    np.testing.assert_allclose(features, expected, atol=1e-5)


@pytest.mark.parametrize("stays", [2, 200])
def test_long_lanes_take_longer_calls_to_the_same_features(stays, monkeypatch):
    episodes = dtr.read(matching_game(stays, longest=70))
    tracker, rows = LastValues.create(fit_scaler(episodes), 3), rows_of(episodes)
    expected = track(tracker, rows)

    monkeypatch.setattr(tracking, "LONG_LANE", 20)
    monkeypatch.setattr(tracking, "_scan", scan := Mock(wraps=tracking._scan))
    np.testing.assert_array_equal(track(tracker, rows), expected)
    assert scan.call_count == {2: 1, 200: 3}[stays]  # Of 4,096 rows, not 16 a lane.


def test_advice_on_histories_of_any_length_stops_compiling():
    run = dtr.train("random", matching_game(30), progress=False)
    with usage.of_block() as first:
        for stays in (1, 50, 800):  # One for each number of lanes.
            run.predict(matching_game(stays))
    with usage.of_block() as later:
        for seed in range(1, 25):
            run.predict(matching_game(seed**2, seed, longest=1 + 300 // seed**2))
    assert first["compilations"] > 0 == later["compilations"]


def test_the_scaler_reads_measured_values_only_and_mutes_constant_features():
    frame = pd.DataFrame(
        {
            "episode_id": ["a", "a", "b"],
            "time": [0, 4, 100],
            "action": 0,
            "reward": [0, 3, 4],
            "lab": [1, None, 5],
            "constant": 0.1,
            "empty": np.nan,
        }
    )
    scaler = fit_scaler(dtr.read(frame, dtr.Task(discount=1)))

    # lab: mean 3, s.d. 2. Returns 3 and 4: root mean square sqrt(12.5).
    scores = jax.jit(standardise)(scaler, np.array([7.0, 9.0, 9.0]), True)
    np.testing.assert_array_equal(scores, [2, 0, 0])
    assert scaler["interval"] == 4
    assert scaler["reward_unit"] == pytest.approx(12.5**0.5)
