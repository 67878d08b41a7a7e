"""Each fast kernel against its plain form."""

from dataclasses import replace
from functools import partial
from itertools import combinations

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rlax

from benchmarks.flops import product_flops
from dtr_jax.learning.networks import init_params
from dtr_jax.policy.heads import Head
from meddreamer_jax import (
    NetworkConfig,
    Reading,
    WorldModel,
    afi,
    imagine,
    observe,
    twohot,
)
from meddreamer_jax.latent import Latent, chances_of, draw, project
from meddreamer_jax.networks import StateHead
from meddreamer_jax.recall import Recalling
from meddreamer_jax.recurrence import deferring_scan, plain_scan

KEYS = jax.random.split(jax.random.key(0), 5)
TINY = NetworkConfig(afi=False, recurrent=6, categoricals=2, classes=4, units=5, bins=3)


def assert_same_value_and_gradients(fast, plain, *arguments):
    def run(function):
        def loss(arguments):
            output = function(*arguments)
            return (output * jax.random.normal(KEYS[4], output.shape)).sum(), output

        return jax.jit(jax.grad(loss, has_aux=True))(arguments)

    chex.assert_trees_all_close(run(fast), run(plain), rtol=1e-4, atol=1e-4)


def extra_flops(fast, plain, params):
    def count(function):
        return product_flops(jax.grad(lambda x: function(x).sum()), params)

    return count(fast) - count(plain)


@pytest.mark.parametrize("pairs", ["all", "pooled", "none"])
def test_folded_afi_equals_building_every_pair(pairs):
    weights = afi.init(KEYS[0], 5, NetworkConfig(embedding=3, units=4, pairs=pairs))
    values, elapsed = jax.random.normal(KEYS[1], (2, 6, 2, 5))
    reading = Reading(values, elapsed, jax.random.bernoulli(KEYS[2], 0.5, values.shape))

    def plain(weights):
        x = jnp.stack([values, elapsed], axis=-1)
        e = jnp.einsum("tbfi,fik->tbfk", x, weights["embedding"])
        both = jnp.stack(
            [e[:, :, i] * e[:, :, j] for i, j in combinations(range(5), 2)], 2
        )
        total = jnp.einsum("tbfk,fku->tbu", e, weights["single"])
        total += ~reading.measured @ weights["mask"]
        if pairs == "all":
            total += jnp.einsum("tbpk,pku->tbu", both, weights["pair"])
        if pairs == "pooled":
            total += both.sum(axis=2) / 5 @ weights["pooled"]
        return total

    assert_same_value_and_gradients(
        lambda weights: afi.integrate(afi.fold(weights), reading), plain, weights
    )


def test_wide_tables_get_pooled_pairs():
    shapes = jax.eval_shape(lambda: afi.init(KEYS[0], 300, NetworkConfig()))
    assert "pooled" in shapes and "pair" not in shapes


@pytest.mark.parametrize("batched", [lambda f: f, lambda f: jax.vmap(f, (None, 0, 0))])
def test_row_gathers_equal_the_straight_through_product(batched):
    kernel = jax.random.normal(KEYS[0], (3, 4, 5))
    classes = jax.random.randint(KEYS[1], (7, 3), 0, 4)

    def plain(kernel, chances):
        one_hot = jax.nn.one_hot(classes, 4) + chances - jax.lax.stop_gradient(chances)
        return one_hot.reshape(7, 12) @ kernel.reshape(12, 5)

    assert_same_value_and_gradients(
        lambda kernel, chances: batched(project)(kernel, classes, chances),
        plain,
        kernel,
        chances_of(jax.random.normal(KEYS[2], (7, 3, 4))),
    )


@pytest.mark.parametrize("latent", ["categorical", "gaussian"])
def test_deferred_weight_gradients_equal_those_of_a_plain_scan(latent):
    config = replace(TINY, latent=latent)
    values = jax.random.normal(KEYS[1], (4, 3, 2))
    block = Reading(values, values, values > 0), np.array([[-1, 0, 2], [1, -1, 0]] * 2)

    def states(scan, params):
        found = observe(KEYS[3], WorldModel(params, config), *block, scan=scan)
        return jnp.dstack([found.recurrent, found.chances.reshape(4, 3, -1)])

    forms = partial(states, deferring_scan), partial(states, plain_scan)
    params = WorldModel.create(KEYS[0], 2, 3, config).params
    assert_same_value_and_gradients(*forms, params)
    assert extra_flops(*forms, params) == 0


def test_a_replayed_actor_has_the_gradients_of_one_that_runs_again():
    model, network = WorldModel.create(KEYS[0], 2, 3, TINY), StateHead(TINY, 3, False)
    starts = Latent(jax.random.normal(KEYS[1], (4, 6)), jnp.ones((4, 2), int))

    def logits(kind, params):
        return imagine(KEYS[2], model, kind(network, params), starts, 3).logits

    forms = partial(logits, Recalling), partial(logits, Head)
    params = init_params(network, KEYS[3], starts)
    assert_same_value_and_gradients(*forms, params)
    # Each of 12 decisions skips the two hidden layers' products.
    assert extra_flops(*forms, params) == -12 * 2 * (6 * 5 + 5 * 5)


def test_inverse_cdf_sampling_draws_as_gumbel_sampling_does():
    chances = jnp.tile(jnp.array([0.0, 0.6, 0.0, 0.1, 0.3, 0.0]), (50_000, 1))
    ours = np.bincount(draw(KEYS[0], chances), minlength=6)
    plain = np.bincount(jax.random.categorical(KEYS[1], jnp.log(chances)), minlength=6)
    np.testing.assert_allclose(ours, plain, rtol=0.05)


def test_uniform_mixing_leaves_each_class_its_share_of_one_percent():
    np.testing.assert_allclose(chances_of(jnp.array([1e4, 0])), [0.995, 0.005], 1e-6)


def test_symlog_matches_rlax_and_has_slope_one_at_zero():
    x = jnp.linspace(-50, 50, 41)
    np.testing.assert_allclose(twohot.symlog(x), rlax.signed_logp1(x), rtol=1e-6)
    assert jax.grad(twohot.symlog)(0.0) == 1


@pytest.mark.parametrize("bins", [63, 255])
def test_two_hot_weights_interpolate_in_raw_space(bins):
    values = twohot.bin_values(bins)
    x = np.r_[np.random.default_rng(0).normal(size=200) * 30, values, -1e9, 1e9]
    plain = np.stack([np.interp(x, values, unit) for unit in np.eye(bins)], axis=1)
    np.testing.assert_allclose(twohot.encode(jnp.float32(x), bins), plain, atol=1e-4)


def test_the_two_hot_mean_is_taken_in_raw_space():
    mix = jnp.array([0.8, 0.2]) @ twohot.encode(jnp.array([15.0, -15.0]), 255)
    assert twohot.mean(jnp.log(mix)) == pytest.approx(9, abs=1e-4)  # 12 - 3
    assert twohot.mean(jnp.zeros(255)) == 0


def test_a_bfloat16_gradient_sums_many_rows_without_stalling():
    classes, kernel = np.zeros((2048, 1), int), jnp.ones((1, 2, 3), jnp.bfloat16)
    found = jax.grad(lambda kernel: project(kernel, classes, None).sum())(kernel)
    np.testing.assert_array_equal(found[0, :, 0].astype(float), [2048, 0])
