"""What the critics read of each decision, and what they make of an advantage."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from dtr_jax.learning.behaviour import Behaviour
from dtr_jax.learning.critic.config import CriticConfig
from dtr_jax.learning.guide import Guide
from dtr_jax.learning.networks import mlp_head
from dtr_jax.learning.stage import Results
from dtr_jax.learning.training_data import TrainingData, Transitions
from dtr_jax.policy.rules import supported

Values = Float[Array, "row action"]


class Cases(NamedTuple):
    inputs: Float[Array, "row input"]  # [last values and mask, last action, memory]
    log_behaviour: Values
    allowed: Bool[Array, "row action"]  # By the hard rules and the support rule.

    def centre(self, values: Values) -> Values:
        """Less their mean under the logged care."""
        return values - (jnp.exp(self.log_behaviour) * values).sum(-1, keepdims=True)

    def judge(self, advantage: Values, noise: Array, config: CriticConfig) -> Guide:
        merit = advantage / noise + config.caution * self.log_behaviour
        return Guide(merit, merit / config.temperature, self.allowed)


@dataclass(frozen=True)
class Casebook:
    support: float
    history: bool = False

    def memory(self, data: TrainingData, results: Results) -> list[Array]:
        """What a learned tracker adds, on the training and the validation rows."""
        return [part.features[:, :0] for part in data.transitions]

    def cases(self, data: TrainingData, results: Results) -> list[Cases]:
        """Of the training and the validation rows."""
        memory = self.memory(data, results)
        parts = zip(data.tracked(self.history), memory, strict=True)
        return [self.of_rows(results[Behaviour.name], *part) for part in parts]

    @jax.jit(static_argnums=0)
    def of_rows(self, behaviour: Any, rows: Transitions, memory: Array) -> Cases:
        log_behaviour = log_behaviour_of(behaviour, rows.features)
        allowed = supported(log_behaviour, rows.allowed, self.support, rows.breaks)
        return Cases(jnp.hstack([rows.features, memory]), log_behaviour, allowed)


def log_behaviour_of(behaviour: Any, inputs: Float[Array, "row input"]) -> Values:
    """The behaviour model reads `LastValues`, with which the inputs begin."""
    last_values = inputs[:, : len(behaviour["layer0"]["kernel"])]
    return jax.nn.log_softmax(mlp_head(behaviour)(last_values))
