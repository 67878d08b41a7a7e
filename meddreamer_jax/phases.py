"""The two stages that train the policy on a frozen world model."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dtr_jax.data.episodes import Episodes
from dtr_jax.device import by_device
from dtr_jax.learning.critic import Critic
from dtr_jax.learning.guide import Guide
from dtr_jax.learning.networks import Fitting, init_params, mean_over
from dtr_jax.learning.splitting import split
from dtr_jax.learning.stage import Metrics, Results, Stage
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.policy.heads import Head, pick
from dtr_jax.policy.prices import Prices, broken_share
from dtr_jax.policy.rules import Ruling
from dtr_jax.policy.tracking import rows_of, take, track
from meddreamer_jax.actor_critic import Trajectory, actor_critic_losses
from meddreamer_jax.config import NetworkConfig, PhaseConfig
from meddreamer_jax.filtering import filtered
from meddreamer_jax.guard import Guard
from meddreamer_jax.imagination import foresee, imagine
from meddreamer_jax.latent import Latent
from meddreamer_jax.networks import StateHead
from meddreamer_jax.notes import Scribe
from meddreamer_jax.recall import Recalling
from meddreamer_jax.rssm import WorldModel
from meddreamer_jax.stream import stream_of

GRADIENT_CLIP = 100.0
CPU_STARTS = 160  # Imagined at once, so that their activations stay in cache.
# The reward that one unit of a soft rule's price takes away. It is about what one
# logit of the critic's target policy is worth.
REWARD_PER_LOGIT = 0.003
SPREAD_RATE = 0.01  # Of the running mean that normalises returns, as in DreamerV3.


class Replay(NamedTuple):
    """The stream of training rows, each with the logged step that leaves it."""

    states: Latent
    action: Int[Array, " row"]
    reward: Float[Array, " row"]  # Predicted as in imagination, or logged.
    discount: Float[Array, " row"]
    leaves: Bool[Array, " row"]  # The next row belongs to the same stay.
    lawful: Bool[Array, " row"]
    closing: Bool[Array, " row"]
    step: Int[Array, " row"]  # The row of the `Guide`.
    ruling: Ruling | None  # If the task has rules.


class Inputs(NamedTuple):
    model: WorldModel
    gamma: Float[Array, ""]
    replay: Replay
    starts: Int[Array, " start"]  # The rows that imagination may start from.
    guide: Guide | None
    validation: tuple[Latent, Guide] | None
    guard: Guard | None


class PhaseState(NamedTuple):
    fitting: Fitting  # Of {"actor", "critic"}.
    slow: Any
    prices: Prices
    spread: Float[Array, ""] | None  # Of the returns, if they are normalised.


@dataclass(frozen=True)
class Phase(Stage):
    config: PhaseConfig
    network: NetworkConfig
    critic: Critic | None = None  # For the anchor.
    history: bool = False
    gives_policy = True

    @property
    def steps(self) -> int:
        return self.config.steps

    @property
    def tiles(self) -> int:
        """How many equal parts a batch is computed in."""
        return 1

    @abstractmethod
    def starts(self, episodes: Episodes) -> Bool[np.ndarray, " step"]:
        """The decisions that imagination may start from."""

    @abstractmethod
    def gather(
        self, key: PRNGKeyArray, actor: Head, inputs: Inputs
    ) -> tuple[Trajectory, Int[Array, "real batch"]]:
        """Trajectories, and the replay rows of the real states that open them."""

    def init(
        self, key: PRNGKeyArray, data: TrainingData, results: Results
    ) -> tuple[PhaseState, Inputs]:
        inputs = self.logged(data)
        scribe = Scribe.of(data.problem, data.scaler) if self.history else None
        model = WorldModel(results["world"], self.network, scribe)
        states, held_out = filtered(self.network, data, results)
        if scribe:
            rows = stream_of(data.train, data.scaler["reward_unit"]).rows
            states = states._replace(notes=track(scribe, rows))
            held_out = held_out._replace(notes=track(scribe, rows_of(data.validation)))
        replay = inputs.replay._replace(states=states)
        if not self.config.logged_rewards:
            exact = model.replace(config=replace(self.network, dtype="float32"))
            reward = np.roll(_predicted_rewards(exact, Latent(*states[:2])), -1)
            replay = replay._replace(reward=reward)
        guide = validation = None
        if self.critic and self.config.anchor_weight:
            guide, held_out_guide = self.critic.guides(data, results)
            # Merit alone cannot rank policies that break soft rules unequally often.
            if not data.train.task.soft_rules:
                validation = held_out, held_out_guide
        inputs = inputs._replace(
            model=model,
            replay=replay,
            guide=guide,
            validation=validation,
        )
        return self.start(key, data, results, take(states, 0)), jax.device_put(inputs)

    def logged(self, data: TrainingData) -> Inputs:
        """The inputs as far as the logs give them: with no model and no states."""
        rows, reward, closing, step = stream_of(data.train, data.scaler["reward_unit"])
        gamma = np.float32(data.train.task.discount)
        rules, prices = data.problem.hard_rules(data.scaler), data.problem.free_prices()
        guard = Guard.of(rules, prices) if data.train.task.constraints else None
        replay: Any = (
            None,
            data.train.action[step],
            np.roll(reward, -1),
            gamma * ~np.roll(closing, -1),
            ~np.roll(rows.first, -1),
            np.asarray(data.transitions[0].lawful)[step],
            closing,
            step,
            guard and track(rules, rows),
        )
        starts = np.flatnonzero(~closing)[self.starts(data.train)]
        inputs: Any = None, gamma, Replay(*replay), starts, None, None, guard
        return Inputs(*inputs)

    def start(
        self, key: PRNGKeyArray, data: TrainingData, results: Results, example: Latent
    ) -> PhaseState:
        actor_key, critic_key = jax.random.split(key)
        actor = self._actor_network(data.problem.num_actions)
        params = results.get(Grounding.name) or {
            "actor": init_params(actor, actor_key, example),
            "critic": init_params(self._value_network, critic_key, example),
        }
        spread = jnp.zeros(()) if self.config.normalise_returns else None
        prices = data.problem.free_prices()
        return PhaseState(Fitting.start(params), params["critic"], prices, spread)

    def step(
        self, key: PRNGKeyArray, state: PhaseState, inputs: Inputs
    ) -> tuple[PhaseState, Metrics]:
        config, value_network = self.config, self._value_network
        guard = inputs.guard and inputs.guard._replace(prices=state.prices)
        inputs = inputs._replace(guard=guard)

        def loss(params: Any, key: PRNGKeyArray) -> tuple[Array, Any]:
            path, rows = self.gather(key, self._actor(params, inputs), inputs)
            charge, share = jnp.zeros_like(path.logits), state.prices.limit
            if guard and (ruling := path.ruling):
                charge = guard.charge(ruling)
                cost = REWARD_PER_LOGIT * pick(charge, path.action)
                path = path._replace(reward=path.reward - cost)
                breaks = guard.constraints.soft_breaks(ruling)
                found = broken_share(breaks, jax.nn.softmax(path.logits), path.weight)
                share = jnp.where(path.weight.any(), found, share)
            critic = Head(value_network, params["critic"])
            losses = actor_critic_losses(
                path, critic, Head(value_network, state.slow), config, state.spread
            )
            total = losses["actor"] + losses["critic"]
            if inputs.guide is not None:
                # Over unsupported actions too, which imagination cannot mask.
                guide = take(inputs.guide, inputs.replay.step[rows])
                target = guide.target(charge[: len(rows)])
                gap = optax.softmax_cross_entropy(path.logits[: len(rows)], target)
                losses["anchor"] = jnp.where(inputs.replay.closing[rows], 0, gap).mean()
                total += config.anchor_weight * losses["anchor"]
            return total, (losses, share)

        rate = config.learning_rate
        if config.anneal:
            rate = state.fitting.annealed(rate, self.steps)
        grads, (losses, share) = mean_over(
            lambda key: jax.grad(loss, has_aux=True)(state.fitting.params, key),
            jax.random.split(key, self.tiles),
        )
        fitting = state.fitting.update(grads, rate, GRADIENT_CLIP)
        slow = optax.incremental_update(
            fitting.params["critic"], state.slow, config.slow_rate
        )
        spread = state.spread
        if spread is not None:
            spread += SPREAD_RATE * (losses["spread"] - spread)
        return PhaseState(fitting, slow, state.prices.ascend(share), spread), losses

    def result(self, state: PhaseState) -> Any:
        return state.fitting.params

    def score(self, result: Any, inputs: Inputs) -> Float[Array, ""] | None:
        if inputs.validation is None:
            return None
        states, guide = inputs.validation
        return guide.mean_merit(self._actor(result, inputs)(states))

    def _actor(self, params: Any, inputs: Inputs) -> Head:
        return Recalling(self._actor_network(inputs.model.num_actions), params["actor"])

    def _actor_network(self, actions: int) -> StateHead:
        return StateHead(self.network, actions, informed=self.history)

    @property
    def _value_network(self) -> StateHead:
        return StateHead(self.network, self.network.bins)

    def _dream(
        self, key: PRNGKeyArray, actor: Head, inputs: Inputs, count: int
    ) -> tuple[Trajectory, Int[Array, " batch"]]:
        rows_key, dream_key = jax.random.split(key)
        rows = split(jax.random.choice(rows_key, inputs.starts, (count,)))
        starts, ruling = take((inputs.replay.states, inputs.replay.ruling), rows)
        rules, horizon = inputs.guard and (inputs.guard, ruling), self.config.horizon
        dream = imagine(dream_key, inputs.model, actor, starts, horizon, rules)
        return Trajectory.imagined(dream, inputs.gamma), rows


class Grounding(Phase):
    """Phase 1: real steps with their logged actions, then imagined ones.

    Each trajectory is a window of packed stays that ends on a stay's last decision,
    from which imagination takes over. Earlier stays in it end as they really did.
    With a horizon of 0, the last decision is a real step too.
    """

    name = "phase1"

    def starts(self, episodes: Episodes) -> Bool[np.ndarray, " step"]:
        # A stay longer than a window is covered by several.
        remaining = episodes.lengths[episodes.stay] - 1 - episodes.position
        return remaining % self.config.length == 0

    def gather(
        self, key: PRNGKeyArray, actor: Head, inputs: Inputs
    ) -> tuple[Trajectory, Array]:
        count = self.config.batch_size
        if not self.config.horizon:
            ends = split(jax.random.choice(key, inputs.starts, (count,))) + 1
            real, rows = self._lead_up(ends, actor, inputs)
            return real._replace(states=take(inputs.replay.states, rows)), rows[:-1]
        imagined, ends = self._dream(key, actor, inputs, count)
        real, rows = self._lead_up(ends, actor, inputs)
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), real, imagined), rows

    def _lead_up(
        self, ends: Int[Array, " batch"], actor: Head, inputs: Inputs
    ) -> tuple[Trajectory, Array]:
        """The real steps before `ends`, and their rows followed by `ends`."""
        back = jnp.arange(-self.config.length, 1)[:, None]
        rows = (ends + back) % len(inputs.replay.action)
        states, *logged, leaves, lawful, _, _, ruling = take(inputs.replay, rows[:-1])
        logits = actor(states)
        if inputs.guard:
            logits = inputs.guard.restrain(logits, ruling)
        return Trajectory(states, logits, *logged, 1.0 * leaves, lawful, ruling), rows


class Regrounding(Grounding):
    """Phase 1 once more, in place of phase 2."""

    name = "phase2"


class Exploration(Phase):
    """Phase 2: imagined steps alone, from batch x length real states."""

    name = "phase2"

    @property
    def tiles(self) -> int:
        starts = self.config.batch_size * self.config.length
        most = self.config.starts_at_once or by_device(
            cpu=CPU_STARTS, accelerator=starts
        )
        fitting = range(-(-starts // most), starts + 1)
        return next(count for count in fitting if starts % count == 0)

    def starts(self, episodes: Episodes) -> Bool[np.ndarray, " step"]:
        return np.ones(len(episodes.action), bool)

    def gather(
        self, key: PRNGKeyArray, actor: Head, inputs: Inputs
    ) -> tuple[Trajectory, Array]:
        count = self.config.batch_size * self.config.length // self.tiles
        imagined, rows = self._dream(key, actor, inputs, count)
        return imagined, rows[None]


@jax.jit
def _predicted_rewards(model: WorldModel, states: Latent) -> Array:
    return jax.lax.map(lambda state: foresee(model, state)[0], states, batch_size=1024)
