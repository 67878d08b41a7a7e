"""A model of a decision's expected reward, for decisions that were never logged."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, PRNGKeyArray

from dtr_jax.learning.networks import Fitting, init_params, silu_layers
from dtr_jax.learning.stage import Metrics, Results, Stage
from dtr_jax.learning.training_data import TrainingData, Transitions

HIDDEN = (64, 64)
BATCH = 256
LEARNING_RATE = 4e-3
DECAY = 0.5


class RewardNetwork(nn.Module):
    @nn.compact
    def __call__(self, x: Float[Array, "*row input"]) -> Float[Array, "*row"]:
        x = silu_layers(x, HIDDEN)
        return nn.Dense(1)(x)[..., 0]


@dataclass(frozen=True)
class RewardModel(Stage):
    """Least squares on `results["rows"]`, whose features describe the action too."""

    count: int
    name = "rewards"

    @property
    def steps(self) -> int:
        return self.count

    def init(
        self, key: PRNGKeyArray, data: TrainingData, results: Results
    ) -> tuple[Any, Transitions]:
        rows = results["rows"]
        fitting = Fitting.start(init_params(RewardNetwork(), key, rows.features[0]))
        return (fitting, rows.reward.mean(), rows.reward.std() + 1e-6), rows

    def step(
        self, key: PRNGKeyArray, state: Any, inputs: Transitions
    ) -> tuple[Any, Metrics]:
        (fitting, *units), rows = state, inputs.sample(key, BATCH)

        def loss(params: Any) -> tuple[Array, Metrics]:
            guess = expected_reward((params, *units), inputs.features[rows])
            miss = inputs.complete[rows] * (guess - inputs.reward[rows])
            error = jnp.square(miss / units[1]).mean()
            return error, {"loss": error}

        rate = fitting.annealed(LEARNING_RATE, self.steps)
        fitting, metrics = fitting.decay(DECAY * rate).descend(loss, rate)
        return (fitting, *units), metrics

    def result(self, state: Any) -> Any:
        return state[0].params, *state[1:]


@jax.jit
def expected_reward(result: Any, inputs: Float[Array, "row input"]) -> Any:
    params, mean, spread = result
    return mean + spread * RewardNetwork().apply({"params": params}, inputs)
