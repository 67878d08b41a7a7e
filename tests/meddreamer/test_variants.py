"""MedDreamer's ablations, and DreamerV3."""

from dataclasses import replace

import chex
import distrax
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from helpers import matching_game

import dtr_jax as dtr
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.policy.tracking import rows_of, take, track
from dtr_jax.runs.methods import configure, find_method
from dtr_jax.settings import build
from meddreamer_jax import (
    Latent,
    NetworkConfig,
    Reading,
    WorldModel,
    afi,
    filtering,
    foresight,
    observe,
    twohot,
)
from meddreamer_jax.actor_critic import Trajectory, actor_critic_losses
from meddreamer_jax.config import PhaseConfig
from meddreamer_jax.families import family_of
from meddreamer_jax.networks import blank_state
from meddreamer_jax.phases import Exploration, Grounding
from meddreamer_jax.trackers import Sensor

KEY = jax.random.key(0)
SIZES = {"recurrent": 8, "categoricals": 2, "classes": 4, "units": 8, "bins": 63}
NETWORK = NetworkConfig(**SIZES)
LOGS = matching_game(60, longest=8)
HIGH_LAB = {
    "name": "high lab",
    "when": {"feature": "lab", "above": 50},
    "then": {"treatment": "drug", "at_least": 5},
}
RARELY = {"name": "rarely", "then": {"treatment": "drug", "at_most": 5}, "limit": 0.2}
CHANGES = {
    "no-afi": {"network.afi": False, "network.carry_forward": True},
    "p1-rl": {"phase1.horizon": 0, "phase1.logged_rewards": True},
    "p1-noim": {"phase1.horizon": 0, "phase1.mixing": 0},
    "p1-only": {"phase2.steps": 0},
    "p1-twice": {"ground_twice": True, "phase2.horizon": 10},
    "p2-only": {"phase1.steps": 0, "phase2.steps": 4000, "phase2.learning_rate": 1e-4},
    "tau-5": {"phase1.horizon": 5},
    "tau-10": {},
    "tau-30": {"phase1.horizon": 30},
    "tau-50": {"phase1.horizon": 50},
    "gaussian": {"network.latent": "gaussian"},
    "deterministic": {"network.latent": "deterministic", "world.free_nats": 0},
}
OTHER_MODELS = [
    ("meddreamer", "paper-no-afi"),
    ("meddreamer", "paper-gaussian"),
    ("meddreamer", "paper-deterministic"),
    ("dreamer-v3", "paper"),
]


def task_with(*rules):
    drug = {"drug": {"levels": [0, 5, 10]}}
    return build(dtr.Task, {"treatments": drug, "constraints": rules})


def tiny(method, preset):
    """Changes that shrink a preset, and skip the stages that it skips."""
    base = dtr.methods(method, preset=preset)
    changes = {"network": SIZES | {"layers": 1}, "behaviour.steps": 20}
    for group in {"world", "phase1", "phase2"} & set(base):
        steps = min(base[group]["steps"], 2)
        changes[group] = {"steps": steps, "batch_size": 4, "length": 6}
    if method == "dreamer-v3":
        return changes | {"actor.starts": 24}
    return changes | {"critic.steps": 20, "critic.waves": 16}


def names_of_stages(preset):
    method = find_method("meddreamer")
    stages = method.stages(method.presets[preset])
    return [(type(stage).__name__, stage.name) for stage in stages if stage.steps]


@pytest.mark.parametrize("name", CHANGES)
def test_an_ablation_changes_only_its_own_part_of_the_paper(name):
    method = find_method("meddreamer")
    expected = configure(method, "paper", None, CHANGES[name])
    assert method.presets[f"paper-{name}"] == expected
    assert method.presets[name].support == method.presets["default"].support > 0


def test_the_ablations_of_the_phases_and_the_anchor_run_other_stages():
    world, first = ("WorldStage", "world"), ("Grounding", "phase1")
    second, behaviour = ("Exploration", "phase2"), ("Behaviour", "behaviour")
    assert names_of_stages("paper-p1-only") == [world, first]
    assert names_of_stages("paper-p2-only") == [world, second]
    assert names_of_stages("paper-p1-twice")[2:] == [("Regrounding", "phase2")]
    assert names_of_stages("no-anchor") == [world, behaviour, first, second]


@pytest.mark.parametrize(
    ("method", "change", "message"),
    [
        ("meddreamer", "phase2.horizon=0", "that phase only imagines"),
        ("meddreamer", "network.latent=normal", "'gaussian'"),
        ("dreamer-v3", "actor.horizon=0", "actor: horizon is 0"),
        ("dreamer-v3", "actor.mixing=2", "actor: mixing is 2"),
    ],
)
def test_a_bad_setting_is_named(method, change, message):
    with pytest.raises(dtr.InputError, match=message):
        configure(find_method(method), "default", None, [change])


def test_without_afi_the_encoder_sees_the_last_value_and_not_its_age():
    network = find_method("meddreamer").presets["paper-no-afi"].network
    nan = np.nan
    frame = pd.DataFrame({"pulse": [1, 2, 3, 4, nan], "lab": [nan, 1, nan, 3, nan]})
    stays = dtr.read(frame.assign(episode_id="a", action=0, reward=0))
    scaler = {"mean": np.float32([0, 2]), "gain": np.ones(2, "f"), "interval": 1.0}
    readings = track(Sensor(scaler, network.carry_forward), rows_of(stays))
    weights = afi.init(KEY, 2, replace(network, units=3))

    seen = afi.integrate(afi.fold(jax.tree.map(lambda _: np.eye(3), weights)), readings)

    # The lab is its mean until first measured, and never a later value.
    assert seen.T.tolist() == [[1, 2, 3, 4, 4], [0, -1, -1, 1, 1], [0, 0, 0, 0, 1]]


def test_gaussian_latents_agree_with_distrax():
    family = family_of(NetworkConfig(latent="gaussian"))
    p, q = family.distribution(3 * jax.random.normal(KEY, (2, 5, 4, 2)))
    normal = [distrax.MultivariateNormalDiag(x[..., 0], x[..., 1]) for x in (p, q)]
    np.testing.assert_allclose(
        family.kl(p, q), normal[0].kl_divergence(normal[1]), 1e-4
    )

    # The s.d. is 0.3 + 2 sigmoid(0).
    many = family.distribution(jnp.tile(jnp.array([5.0, 0]), (20_000, 1)))
    drawn = family.draw(KEY, many)
    assert (drawn.mean(), drawn.std()) == pytest.approx((5, 1.3), abs=0.03)
    assert (family.mode(many) == 5).all()


def test_deterministic_latents_are_held_together_by_half_their_squared_distance():
    family = family_of(NetworkConfig(latent="deterministic"))
    assert family.kl(jnp.array([[1.0], [2]]), jnp.array([[4.0], [-2]])) == (9 + 16) / 2


@pytest.mark.parametrize("latent", ["gaussian", "deterministic"])
def test_gradients_pass_through_a_vector_latent_and_only_a_gaussian_is_noisy(latent):
    model = WorldModel.create(KEY, 2, 3, replace(NETWORK, latent=latent, layers=1))
    values = jax.random.normal(KEY, (3, 4, 2))
    readings, actions = Reading(values, values**2, values > 0), jnp.ones((3, 4), int)

    @jax.jit
    @jax.value_and_grad
    def decoded(posterior, key):
        changed = model.replace(params=model.params | {"posterior": posterior})
        return model.part("decoder")(observe(key, changed, readings, actions)).sum()

    (first, grads), (second, _) = (
        decoded(model.params["posterior"], key) for key in jax.random.split(KEY)
    )
    assert all(leaf.any() for leaf in jax.tree.leaves(grads))
    assert (first == second) == (latent == "deterministic")


@pytest.mark.parametrize("terminal", [0, 1])
def test_with_no_horizon_phase_1_takes_real_steps_up_to_the_last_reward(terminal):
    stay = pd.DataFrame({"action": [0, 1, 2], "reward": [1, 2, 4], "x": [1, 2, 3]})
    stay["terminal"] = [0, 0, terminal]
    frame = pd.concat(stay.assign(episode_id=i) for i in range(10))
    data = TrainingData.of(dtr.read(frame, dtr.Task(discount=0.5)))
    world = WorldModel.create(KEY, 1, 3, NETWORK).params
    config = PhaseConfig(batch_size=2, length=3, horizon=0, logged_rewards=True)
    stage = Grounding(config, NETWORK)
    _, inputs = stage.init(KEY, data, {"scaler": data.scaler, "world": world})

    path, rows = stage.gather(KEY, lambda _: jnp.zeros((3, 2, 3)), inputs)

    assert path.action[:, 0].tolist() == [0, 1, 2]
    np.testing.assert_array_equal(
        path.states.recurrent[:-1], inputs.replay.states.recurrent[rows]
    )
    # The last row of a cut-off record is only bootstrapped from.
    assert path.weight[:, 0].tolist() == [1, 1, terminal]
    assert path.discount[:, 0].tolist() == [0.5, 0.5, 0.5 * (1 - terminal)]
    reward = (path.weight * path.reward)[:, 0] * data.scaler["reward_unit"]
    np.testing.assert_allclose(reward, [1, 2, 4 * terminal], rtol=1e-6)


@pytest.mark.parametrize(("spread", "divisor"), [(None, 1), (0.2, 1), (4.0, 4)])
def test_td_errors_and_normalised_returns_by_hand(spread, divisor):
    states = Latent(jnp.array([1.0, 2, 4])[:, None, None], jnp.zeros((3, 1, 1), int))
    ones = jnp.ones((2, 1))
    reward = jnp.array([[1.0], [3]])
    logged = jnp.zeros((2, 1, 2)), jnp.zeros((2, 1), int), reward, ones / 2
    path = Trajectory(states, *logged, ones, ones > 0)

    def critic(states):
        return jnp.log(twohot.encode(states.recurrent[..., 0], 63) + 1e-12)

    config = PhaseConfig(mixing=0, entropy_weight=0)
    losses = jax.jit(lambda x: actor_critic_losses(path, critic, critic, config, x))(
        spread
    )

    # The returns are 1 + 2 / 2 and 3 + 4 / 2, so the TD errors are 1 and 3.
    assert losses["actor"] == pytest.approx(2 * np.log(2) / divisor, rel=1e-4)
    assert losses.get("spread") == (spread and pytest.approx(0.9 * 3, rel=1e-4))


def test_one_joint_step_trains_the_model_and_the_critic_from_its_batch(monkeypatch):
    method, data = find_method("dreamer-v3"), TrainingData.of(dtr.read(LOGS))
    (stage,) = method.stages(
        configure(method, "paper", None, tiny("dreamer-v3", "paper"))
    )
    before, inputs = jax.device_put(stage.init(KEY, data, {}))
    step = Exploration.step

    def watched(self, key, state, inputs):
        # A fresh model foresees returns of 0, so the running spread decays.
        state, losses = step(self, key, state._replace(spread=2.0), inputs)
        return state, losses | {"opened": take(inputs.replay, inputs.starts)}

    monkeypatch.setattr(Exploration, "step", watched)
    (world, phase), losses = jax.jit(stage.step)(KEY, before, inputs)

    assert world.fitting.params["reward"]["Dense_1"]["bias"].any()
    assert phase.fitting.params["critic"]["Dense_1"]["bias"].any()
    assert phase.spread == pytest.approx(0.99 * 2)
    replay, batch = inputs[1].replay, before[0].lanes.cursor + np.arange(6)[:, None]
    assert replay.closing[batch].any() and not losses["opened"].closing.any()
    assert set(losses["opened"].step.tolist()) == set(
        replay.step[batch].ravel().tolist()
    )


@pytest.mark.parametrize(("name", "preset"), OTHER_MODELS[1::2])
def test_another_model_can_be_dreamed_in_and_lent(name, preset):
    method = find_method(name)
    config = configure(method, preset, None, tiny(name, preset))
    data = TrainingData.of(dtr.read(LOGS, task_with(HIGH_LAB)))
    world = WorldModel.create(KEY, 2, 3, config.network).params
    stage, state = Grounding(PhaseConfig(), config.network), blank_state(config.network)
    phase = stage.start(KEY, data, {}, state).fitting.params
    own = {"world": world, "phase1": phase}
    if name == "dreamer-v3":
        own = {"joint": {"world": world, "actor": phase["actor"]}}
    results = own | {"scaler": data.scaler}
    policy = jax.device_put(method.policy(config, data.problem, results))

    simulator = method.lends(config, data.problem, results).simulator(data.validation)
    state, view = jax.eval_shape(simulator.reset, KEY)
    outcome = jax.eval_shape(simulator.step, KEY, state, 1)
    start = take(simulator.starts, 0)

    assert view.features.shape == (8 + (2 if name == "meddreamer" else 2 * 4),)
    chex.assert_trees_all_equal_shapes_and_dtypes(outcome[:2], (state, view))
    dreamed = jax.eval_shape(foresight._dream, KEY, (simulator.model, policy), start)
    assert dreamed.shape == ()


def test_the_rows_are_filtered_once_for_each_world_model(monkeypatch):
    data, calls = TrainingData.of(dtr.read(LOGS)), []

    def numbered(tracker, rows):
        calls.append(len(rows.first))
        return Latent(rows.previous_action, None)

    monkeypatch.setattr(filtering, "track", numbered)
    casebook = filtering.RecurrentCasebook(0, network=NETWORK)
    world = WorldModel.create(KEY, 2, 3, NETWORK).params
    for weights in world, world, dict(world):
        found = casebook.memory(data, {"scaler": data.scaler, "world": weights})

    assert len(calls) == 2 * 2  # The training and the validation rows.
    np.testing.assert_array_equal(found[0], rows_of(data.train).previous_action)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "preset"),
    [
        (method, preset)
        for method in ("meddreamer", "dreamer-v3")
        for preset in dtr.methods()[method]["presets"]
    ],
)
def test_every_preset_trains_and_keeps_the_rules(method, preset):
    changes = tiny(method, preset)
    run = dtr.train(method, LOGS, preset=preset, set=changes, task=task_with(HIGH_LAB))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(run.results))
    assert (run.predict(LOGS).action[LOGS.lab > 50] > 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["meddreamer", "dreamer-v3"])
def test_an_unmasked_run_is_the_run_of_a_task_without_rules(method):
    options = {"preset": "paper", "set": tiny(method, "paper") | {"masked": False}}
    unmasked, free = (
        dtr.train(method, LOGS, task=task, **options)
        for task in (task_with(HIGH_LAB, RARELY), task_with())
    )
    chex.assert_trees_all_equal(unmasked.results, free.results)
    assert unmasked.predict(LOGS).action.equals(free.predict(LOGS).action)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "preset"), OTHER_MODELS)
def test_another_model_is_stored_reported_and_lent(method, preset, tmp_path):
    logs, task = matching_game(300, longest=8), task_with(HIGH_LAB, RARELY)
    out, changes = tmp_path / "run", tiny(method, preset)
    run = dtr.train(method, logs, out, preset=preset, set=changes, task=task)
    pd.testing.assert_frame_equal(dtr.load(out).predict(logs), run.predict(logs))

    assert np.isfinite(dtr.evaluate(out, logs).subgroups[0].imagined_return)
    dtr.report(out, tmp_path / "report.html", data=logs)
    assert "World model" in (tmp_path / "report.html").read_text(encoding="utf-8")

    search = {"world": out, "horizon": 2, "generations": 2, "states": 16}
    short = {"behaviour.steps": 20, "critic.steps": 20, "critic.waves": 16}
    changes = short | {
        "search": search,
        "refinement.steps": 0,
        "similarity.clusters": 1,
    }
    borrower = dtr.train("metro", logs, preset="quick", set=changes, task=task)
    assert (borrower.predict(logs).action[logs.lab > 50] > 0).all()
