"""The stage that trains the world model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dtr_jax.data.episodes import Episodes
from dtr_jax.device import by_device
from dtr_jax.learning.networks import Fitting
from dtr_jax.learning.splitting import split
from dtr_jax.learning.stage import Metrics, Results, Stage
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.policy.scaler import Scaler
from dtr_jax.policy.tracking import take, track
from meddreamer_jax.config import NetworkConfig, WorldConfig
from meddreamer_jax.latent import Latent
from meddreamer_jax.networks import blank_state
from meddreamer_jax.recurrence import deferring_scan, plain_scan
from meddreamer_jax.rssm import WorldModel, observe
from meddreamer_jax.stream import stream_of
from meddreamer_jax.trackers import Sensor
from meddreamer_jax.world_loss import Batch, world_loss

GRADIENT_CLIP = 1000.0


class Lanes(NamedTuple):
    """Places in the stream of rows. Each step reads on from where the last stopped.

    The state is carried along, so a stay that outlasts a batch is never reset.
    """

    cursor: Int[Array, " batch"]
    before: Latent


class WorldState(NamedTuple):
    fitting: Fitting
    lanes: Lanes


class Seen(NamedTuple):
    """A batch: its places in the stream, and the posterior state at each."""

    rows: Int[Array, "time batch"]
    states: Latent


class Inputs(NamedTuple):
    train: Batch
    validation: Batch
    validation_lanes: Lanes


@dataclass(frozen=True)
class WorldStage(Stage):
    config: WorldConfig
    network: NetworkConfig
    name = "world"

    @property
    def steps(self) -> int:
        return self.config.steps

    def init(
        self, key: PRNGKeyArray, data: TrainingData, results: Results
    ) -> tuple[WorldState, Inputs]:
        features, actions = len(data.problem.features), data.problem.num_actions
        model = WorldModel.create(key, features, actions, self.network)
        train, lanes = self._pack(data.train, data.scaler)
        state = WorldState(Fitting.start(model.params), lanes)
        return state, Inputs(train, *self._pack(data.validation, data.scaler))

    def step(
        self, key: PRNGKeyArray, state: WorldState, inputs: Inputs
    ) -> tuple[WorldState, Metrics]:
        return self.learn(key, state, inputs)[:2]

    def learn(
        self, key: PRNGKeyArray, state: WorldState, inputs: Inputs
    ) -> tuple[WorldState, Metrics, Seen]:
        def loss(params: Any) -> tuple[Array, Any]:
            lanes, losses, seen = self._read_on(key, params, state.lanes, inputs.train)
            return losses["loss"], (lanes, losses, seen)

        rate = self.config.learning_rate
        if self.config.anneal:
            rate = state.fitting.annealed(rate, self.steps)
        fitting, (lanes, losses, seen) = state.fitting.descend(
            loss, rate, GRADIENT_CLIP
        )
        return WorldState(fitting, lanes), losses, seen

    def result(self, state: WorldState) -> Any:
        return state.fitting.params

    def score(self, result: Any, inputs: Inputs) -> Float[Array, ""]:
        rows = len(inputs.validation.reward)
        batches = -(-rows // (self.config.batch_size * self.config.length))
        _, losses = jax.lax.scan(
            lambda lanes, key: self._read_on(key, result, lanes, inputs.validation)[:2],
            inputs.validation_lanes,
            jax.random.split(jax.random.key(0), batches),
        )
        return -losses["loss"].mean()

    def _read_on(
        self, key: PRNGKeyArray, params: Any, lanes: Lanes, stream: Batch
    ) -> tuple[Lanes, Metrics, Seen]:
        model, lanes = WorldModel(params, self.network), split(lanes)
        ahead = jnp.arange(self.config.length + 1)[:, None]
        index = (lanes.cursor + ahead) % len(stream.reward)
        batch = take(stream, index[:-1])
        scan = by_device(cpu=deferring_scan, accelerator=plain_scan)
        states = observe(
            key, model, batch.readings, batch.previous_action, lanes.before, scan
        )
        seen = Seen(index[:-1], states._replace(chances=None))
        lanes = Lanes(index[-1], take(seen.states, -1))
        return lanes, world_loss(model, states, batch, self.config), seen

    def _pack(self, episodes: Episodes, scaler: Scaler) -> tuple[Batch, Lanes]:
        rows, reward, closing, _ = stream_of(episodes, scaler["reward_unit"])
        readings = track(Sensor(scaler, self.network.carry_forward), rows)
        starts, size = np.flatnonzero(rows.first), self.config.batch_size
        cursor = starts[np.arange(size) * len(starts) // size]
        columns = jax.device_put((readings, rows.previous_action, reward, closing))
        return Batch(*columns), Lanes(
            jnp.asarray(cursor), blank_state(self.network, size)
        )
