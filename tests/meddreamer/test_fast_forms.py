"""Each fast kernel against its plain form."""

from itertools import combinations

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import rlax

from meddreamer_jax import NetworkConfig, Reading, afi, twohot
from meddreamer_jax.latent import chances_of, draw, project

KEYS = jax.random.split(jax.random.key(0), 5)


def assert_same_value_and_gradients(fast, plain, *arguments):
    def run(function):
        def loss(arguments):
            output = function(*arguments)
            return (output * jax.random.normal(KEYS[4], output.shape)).sum(), output

        return jax.jit(jax.grad(loss, has_aux=True))(arguments)

    chex.assert_trees_all_close(run(fast), run(plain), rtol=1e-4, atol=1e-4)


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
