import jax
import jax.numpy as jnp
import numpy as np
import pytest

from dtr_jax.learning.networks import MLP, init_params, mlp_head
from metro_jax import DEConfig, generation, init
from metro_jax.evolution import ask, coin_flips, partners
from metro_jax.fitness import MeanMerit, Screen
from metro_jax.refinement import hand_over

KEY = jax.random.key(0)


def bowl(params, key):
    return -jnp.square(params["a"] - 3).sum() - jnp.square(params["b"] + 1)


def evolve(fitness, config, generations):
    a, b = 5 * jax.random.normal(KEY, (2, 30, 2))
    state = init(KEY, {"a": a, "b": b[:, 0]}, fitness, config)
    return jax.lax.scan(
        lambda state, key: generation(key, state, fitness, config),
        state,
        jax.random.split(KEY, generations),
    )


@pytest.mark.parametrize("strategy", ["rand", "current-to-pbest"])
def test_evolution_finds_the_top_of_a_bowl(strategy):
    state, metrics = evolve(bowl, DEConfig(strategy=strategy, rescore=False), 150)
    assert (jnp.diff(metrics.mean_fitness) >= 0).all()
    np.testing.assert_allclose(state.best["a"], 3, atol=1e-2)
    np.testing.assert_allclose(state.best["b"], -1, atol=1e-2)


@pytest.mark.parametrize("rescore", [True, False])
def test_noise_from_the_key_never_decides_between_parent_and_trial(rescore):
    def noisy(params, key):
        return bowl(params, key) + 10 * jax.random.normal(key)

    state, metrics = evolve(noisy, DEConfig(rescore=rescore), 150)
    np.testing.assert_allclose(state.population["a"], 3, atol=0.02)
    assert (metrics.best_fitness[-20:].std() > 1) == rescore


def test_members_that_score_nan_die_out():
    def cliff(params, key):
        return jnp.where(params["b"] > 0, jnp.nan, bowl(params, key))

    state, _ = evolve(cliff, DEConfig(), 60)
    assert jnp.isfinite(state.fitness).all()


@pytest.mark.parametrize("at_once", [1, 7, 30])
def test_scoring_in_batches_equals_vmap(at_once):
    state, _ = evolve(bowl, DEConfig(members_at_once=at_once), 3)
    expected = jax.vmap(bowl, (0, None))(state.population, KEY)
    np.testing.assert_allclose(state.fitness, expected, rtol=1e-6)


def test_partners_are_distinct_and_uniform():
    drawn = np.array(jax.vmap(lambda k: partners(k, 5))(jax.random.split(KEY, 6000)))
    triples, counts = np.unique(drawn[:, :, 2].T, axis=0, return_counts=True)
    assert len(triples) == 24  # 4 * 3 * 2 orders of the others.
    assert all(len({2, *triple}) == 4 for triple in triples)
    np.testing.assert_allclose(counts, 250, rtol=0.25)


@pytest.mark.parametrize("chance", [0, 0.1, 0.9, 1])
def test_hashed_coin_flips_behave_like_bernoulli_draws(chance):
    flips = np.array(
        coin_flips(jax.random.bits(KEY, (100, 1)), jnp.arange(9000), chance)
    )
    assert flips.mean() == pytest.approx(chance, abs=1e-3)
    for both in (flips[1:] & flips[:-1], flips[:, 1:] & flips[:, :-1]):
        assert both.mean() == pytest.approx(chance**2, abs=2e-3)
    assert flips.sum(axis=0).var() == pytest.approx(
        100 * chance * (1 - chance), rel=0.1
    )


def test_a_trial_is_the_mutant_at_rate_one_and_one_weight_of_it_at_rate_zero():
    state = init(KEY, jnp.eye(6), lambda x, key: x.sum(), DEConfig())
    mutants = ask(KEY, state, DEConfig(crossover_rate=1))
    np.testing.assert_array_equal(np.sort(mutants), [[-0.5, 0, 0, 0, 0.5, 1]] * 6)
    assert not np.diag(mutants).any()

    state, _ = evolve(bowl, DEConfig(), 1)
    trials = ask(KEY, state, DEConfig(crossover_rate=0))
    changed = jax.tree.map(jnp.not_equal, trials, state.population)
    np.testing.assert_array_equal(changed["a"].sum(axis=1) + changed["b"], 1)


@pytest.mark.parametrize(("tile", "scale"), [(None, 1), (30, 1), (30, 0)])
def test_the_tiled_running_maximum_equals_argmax(tile, scale):
    generator = np.random.default_rng(0)
    features, merit = np.float32(generator.normal(size=(2, 101, 5)))
    allowed = (generator.random((101, 5)) < 0.5) | (np.arange(5) == 3)
    # At scale 0 every action ties, and the first allowed one is taken.
    params = jax.tree.map(
        lambda x: scale * x, init_params(MLP((8, 8), 5), KEY, features)
    )

    fitness = MeanMerit.create(features, merit, allowed, tile)(params, KEY)

    choice = np.where(allowed, mlp_head(params)(features), -np.inf).argmax(axis=1)
    assert fitness == pytest.approx(merit[np.arange(101), choice].mean(), abs=1e-6)


def test_the_hand_over_keeps_every_choice():
    features = jax.random.normal(KEY, (500, 7))
    evolved = init_params(MLP((64, 64), 25), jax.random.key(1), features)
    q = hand_over(KEY, evolved, 0.02)(features)
    np.testing.assert_array_equal(q.argmax(1), mlp_head(evolved)(features).argmax(1))


def test_dueling_adds_the_value_to_the_centred_advantages():
    def layer(kernel, bias):
        return {"kernel": jnp.array(kernel, float), "bias": jnp.array(bias, float)}

    evolved = {
        "layer0": layer([[1, -1]], [0, 0]),
        "layer1": layer([[1, 4]] * 2, [0, 2]),
    }
    head = hand_over(KEY, evolved, 0.5)
    head = head.replace(params=head.params | {"value": layer([[3], [7]], [1])})
    # The hidden layer is (2, 0), so V = 7 and A = (2, 10).
    np.testing.assert_allclose(head(jnp.array([2.0])), [5, 9])


def test_only_the_trials_that_the_screen_favours_can_win():
    population = jax.random.normal(jax.random.key(0), (20, 3))
    config = DEConfig(finalists=0.25, rescore=False)

    def fitness(x, key):
        return -jnp.square(x).sum()

    def after(screen):
        state = init(jax.random.key(1), population, fitness, config)
        step = jax.jit(
            lambda key: generation(key, state, fitness, config, screen=screen)
        )
        return state.fitness, step(jax.random.key(2))[0]

    before, everyone = after(None)
    gain = everyone.fitness - before
    assert (gain > 0).sum() > 5
    exact = after(fitness)[1]
    np.testing.assert_array_equal(exact.fitness > before, gain >= np.sort(gain)[-5])
    np.testing.assert_allclose(exact.fitness, -np.square(exact.population).sum(1), 1e-6)
    misled = after(lambda x, key: -fitness(x, key))[1]
    np.testing.assert_array_equal(misled.population, population)


def test_the_screens_parts_add_up_to_the_fitness():
    generator = np.random.default_rng(0)
    features, merit = generator.normal(size=(2, 70, 3)).astype("f")
    table = features, merit, generator.random((70, 3)) < 0.8
    params = init_params(MLP((4,), 3), jax.random.key(0), features)
    keys = jax.random.split(jax.random.key(0), 200)
    parts = np.unique(jax.vmap(Screen.create(*table), (None, 0))(params, keys))
    assert len(parts) == 14
    whole = MeanMerit.create(*table)(params, keys[0])
    np.testing.assert_allclose(parts.sum(), whole, atol=1e-6)
