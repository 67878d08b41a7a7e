"""Every stage lowers for CUDA at a GPU's tile sizes. That takes no GPU, and rejects
host callbacks; `make gpu` runs the code on one."""

from functools import partial

import jax
import numpy as np
import pytest
from helpers import TINY, matching_game

import dtr_jax as dtr
from dtr_jax.device import GPU_LOOPS
from dtr_jax.learning.loop import advance, zero_metrics
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.runs.methods import configure, find_method
from meddreamer_jax.latent import project
from metro_jax.similarity.dtw import Tile, warp

KEY = jax.random.key(0)


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    jax.clear_caches()  # Traces do not record which tile sizes they were made with.
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    yield
    jax.clear_caches()


def lowered(function, *arguments):
    return jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments)


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("metro", {"search.de.finalists": 0.5}),
        ("meddreamer", {"network.dtype": "bfloat16"}),
    ],
)
def test_every_stage_lowers(name, more, as_on_a_gpu):
    method, data = find_method(name), TrainingData.of(dtr.read(matching_game()))
    results = {"scaler": data.scaler}
    for stage in method.stages(configure(method, "quick", None, TINY[name] | more)):
        state, inputs = jax.device_put(stage.init(KEY, data, results))
        zeros = zero_metrics(stage, KEY, state, inputs)
        loop = lowered(advance, stage, KEY, state, inputs, (0, 1), zeros)
        assert loop.platforms == ("cuda",)
        results[stage.name] = stage.result(state)


def test_the_dtw_kernel_lowers():
    tile = Tile(np.zeros((12, 256, 8), "f"), np.ones((12, 256), bool))
    assert lowered(warp, tile, tile).out_avals[0].shape == (256, 256)


def test_the_gpu_form_of_the_one_hot_product_sums_the_same_rows(as_on_a_gpu):
    kernel = np.arange(12, dtype="f").reshape(2, 3, 2)
    # Rows (0, 1) + (10, 11), and (4, 5) + (8, 9).
    found = project(kernel, np.array([[0, 2], [2, 1]]), None)
    np.testing.assert_array_equal(found, [[10, 12], [12, 14]])


def test_the_installed_compiler_knows_the_gpu_options():
    assert jax.jit(partial(jax.numpy.add, 1), compiler_options=GPU_LOOPS)(1) == 2
