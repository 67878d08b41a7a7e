"""DreamerV3's one stage: the world model, the actor and the critic learn together."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from dtr_jax.learning.stage import Metrics, Results, Stage
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.policy.tracking import take
from meddreamer_jax.networks import blank_state
from meddreamer_jax.phases import Exploration, PhaseState
from meddreamer_jax.rssm import WorldModel
from meddreamer_jax.world_stage import WorldStage, WorldState

JointState = tuple[WorldState, PhaseState]


@dataclass(frozen=True)
class Joint(Stage):
    """Each step trains the world model on a batch, then the actor and the critic on
    dreams that start from the posterior states of that batch."""

    world: WorldStage
    phase: Exploration
    name = "joint"
    gives_policy = True

    @property
    def steps(self) -> int:
        return self.world.steps

    def init(
        self, key: PRNGKeyArray, data: TrainingData, results: Results
    ) -> tuple[JointState, Any]:
        world_key, phase_key = jax.random.split(key)
        world, stream = self.world.init(world_key, data, results)
        example = blank_state(self.world.network)
        state = world, self.phase.start(phase_key, data, results, example)
        return state, (stream, self.phase.logged(data))

    def step(
        self, key: PRNGKeyArray, state: JointState, inputs: Any
    ) -> tuple[JointState, Metrics]:
        (world_key, phase_key), (stream, logged) = jax.random.split(key), inputs
        world, world_losses, seen = self.world.learn(world_key, state[0], stream)

        rows, states = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), seen)
        replay = take(logged.replay, rows)._replace(states=states)
        # The decisions, repeated in place of the closing rows.
        decisions = (~replay.closing).sum().clip(1)
        starts = jnp.argsort(replay.closing)[jnp.arange(len(rows)) % decisions]
        model = WorldModel(state[0].fitting.params, self.world.network)
        batch = logged._replace(model=model, replay=replay, starts=starts)
        phase, losses = self.phase.step(phase_key, state[1], batch)
        return (world, phase), world_losses | losses

    def result(self, state: JointState) -> Any:
        actor = self.phase.result(state[1])["actor"]
        return {"world": self.world.result(state[0]), "actor": actor}
