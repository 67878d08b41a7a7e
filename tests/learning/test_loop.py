from dataclasses import dataclass

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import matching_game

import dtr_jax as dtr
from dtr_jax.learning.dials import Dial
from dtr_jax.learning.loop import Observer, fit
from dtr_jax.learning.stage import Stage
from dtr_jax.learning.sweep import sweep
from dtr_jax.learning.training_data import TrainingData


@dataclass(frozen=True)
class Walk(Stage):
    """Goes on from where an earlier walk ended, and likes to be near `goal`."""

    name: str
    count: int
    stride: float = 1.0
    noise: float = 0.0
    goal: float | None = None

    @property
    def steps(self):
        return self.count

    def init(self, key, data, results):
        return jnp.float32(results.get("first", {"at": 0})["at"]), None

    def step(self, key, state, inputs):
        return state + self.stride + self.noise * jax.random.normal(key), {"at": state}

    def result(self, state):
        return {"at": state}

    def score(self, result, inputs):
        return None if self.goal is None else -abs(result["at"] - self.goal)


class Collector(Observer):
    def __init__(self):
        self.checkpoints = []

    def reached(self, checkpoint):
        progress = [np.array(leaf) for leaf in checkpoint.progress]
        self.checkpoints.append(checkpoint._replace(progress=progress))


@pytest.fixture(scope="module")
def data():
    return TrainingData.of(dtr.read(matching_game(30)))


def test_a_stage_hands_on_its_best_result(data):
    # 256 steps are validated at 1, 4, 9, ...; 36 is the nearest to 38.
    stages = [Walk("first", 256, goal=38), Walk("idle", 0), Walk("second", 7)]
    results = fit(stages, data)
    assert (results["first"]["at"], results["second"]["at"]) == (36, 43)
    assert "idle" not in results


def test_resuming_from_any_checkpoint_is_exact(data):
    stages = [Walk("first", 50, noise=3, goal=20), Walk("second", 9, noise=1)]
    collector = Collector()
    unbroken = fit(stages, data, 5, collector)["second"]

    assert len(collector.checkpoints) > 20
    for checkpoint in collector.checkpoints:
        assert fit(stages, data, 5, resume=checkpoint)["second"] == unbroken
    assert fit(stages, data, 6)["second"] != unbroken


def test_a_loss_that_is_not_finite_stops_training(data):
    with pytest.raises(dtr.InputError, match="'first' diverged"):
        fit([Walk("first", 10, stride=np.inf)], data)


def test_learners_get_no_test_stay_and_the_scaler_only_training_stays():
    frame = matching_game(100)
    test = frame.episode_id > "0-0079"
    frame["split"] = np.where(test, "test", "train")  # Validation is carved from train.
    frame.loc[test, "lab"] = 1e6

    data = TrainingData.of(dtr.read(frame))

    assert (len(data.train), len(data.validation)) == (72, 8)
    assert {*data.train.ids, *data.validation.ids} == set(frame.episode_id[~test])
    expected = frame.lab[frame.episode_id.isin(data.train.ids)].mean()
    assert data.scaler["mean"][1] == pytest.approx(expected)


@dataclass(frozen=True)
class Pace:
    stride: Dial


@dataclass(frozen=True)
class March(Walk):
    pace: Pace = Pace(1)

    @chex.assert_max_traces(n=1)
    def step(self, key, state, inputs):
        return state + self.pace.stride, {}


def test_seeds_and_dials_vary_without_tracing_again(data):
    for seed, stride in enumerate([1, 0.5, 3.0]):
        results = fit([March("first", 4, pace=Pace(stride))], data, seed)
        assert results["first"]["at"] == 4 * stride


@dataclass(frozen=True)
class Drift(Walk):
    """Its inputs are a wind that depends on the seed, and one that does not."""

    def init(self, key, data, results):
        winds = jax.random.normal(key), data.scaler["interval"]
        return super().init(key, data, results)[0], winds

    def step(self, key, state, inputs):
        return super().step(key, state + inputs[0] - inputs[1], None)


def test_a_sweep_keeps_each_runs_inputs_and_best_result_apart(data):
    stages = [
        Drift("first", 50, goal=-20),
        Walk("idle", 0),
        Drift("second", 9, noise=1),
    ]
    expected = [fit(stages, data, seed) for seed in range(3)]
    found = sweep([(stages, seed) for seed in range(3)], data)
    chex.assert_trees_all_close(found, expected, atol=1e-4)

    with pytest.raises(dtr.InputError, match="'first' diverged"):
        sweep([([Walk("first", 10, stride=np.inf)], 0)], data)


def test_a_stage_that_is_hashed_by_identity_is_traced_once(data):
    @dataclass(frozen=True, eq=False)
    class Lookup(Walk):
        __hash__, __eq__ = object.__hash__, object.__eq__

        @chex.assert_max_traces(n=1)
        def step(self, key, state, inputs):
            return state + 1, {}

    assert fit([Lookup("first", 9)], data)["first"]["at"] == 9
