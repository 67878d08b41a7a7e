"""A summary of the stay so far, kept beside the latent state for the actor to read.

The latent state blurs the readings that doses follow; the summary has them exactly.
"""

from typing import Any, NamedTuple

from flax import struct
from jaxtyping import Array, Bool, Float, Int

from dtr_jax.learning.training_data import Problem
from dtr_jax.policy.history import History, Past
from dtr_jax.policy.observation import Observation
from dtr_jax.policy.scaler import Scaler


class Notes(NamedTuple):
    summary: Float[Array, "*batch input"]
    past: Past
    measured: Bool[Array, "*batch feature"]  # In the last real row.


class Scribe(struct.PyTreeNode):
    """A tracker of `Notes`, which can also keep them where nothing is measured."""

    history: History

    @classmethod
    def of(cls, problem: Problem, scaler: Scaler) -> "Scribe":
        return cls(problem.history(scaler))

    @property
    def gain(self) -> Any:
        return self.history.last_values.scaler["gain"]

    def start(self) -> Past:
        return self.history.start()

    def step(
        self, past: Past, observation: Observation, previous_action: Int[Array, ""]
    ) -> tuple[Past, Notes]:
        past, summary = self.history.step(past, observation, previous_action)
        return past, Notes(summary, past, observation.measured)

    def follow(
        self, notes: Notes, action: Int[Array, ""], moves: Float[Array, " feature"]
    ) -> Notes:
        """After an imagined `action`. What the last real row measured is measured
        again, and has changed by `moves`; the rest stays stale."""
        chart = notes.past.chart
        row = Observation(chart.values + moves, notes.measured, chart.measured_at.max())
        return self.step(notes.past, row, action)[1]
