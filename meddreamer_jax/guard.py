"""A task's rules inside imagination, where nothing is measured.

At a real start, the rules read the real chart. After it, each rule's feature moves
from its last measured value by as much as the decoder's forecast has moved. A
feature that was never measured stays so.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dtr_jax.policy.heads import FORBIDDEN
from dtr_jax.policy.prices import Prices
from dtr_jax.policy.rules import Constraints, Rules, Ruling
from meddreamer_jax.latent import Latent
from meddreamer_jax.rssm import WorldModel


class Watch(NamedTuple):
    """What the rules know of one imagined stay."""

    ruling: Ruling
    forecast: Float[Array, " rule"]


class Guard(NamedTuple):
    constraints: Constraints
    gain: Float[Array, " feature"]  # The scaler's.
    prices: Prices

    @classmethod
    def of(cls, rules: Rules, prices: Prices) -> "Guard":
        return cls(rules.constraints, jnp.asarray(rules.history.scaler["gain"]), prices)

    def open(self, model: WorldModel, start: Latent, ruling: Ruling) -> Watch:
        return Watch(ruling, self._forecast(model, start))

    def follow(
        self, model: WorldModel, watch: Watch, action: Int[Array, ""], state: Latent
    ) -> Watch:
        """The watch in `state`, which `action` led to."""
        forecast = self._forecast(model, state)
        value = watch.ruling.value + forecast - watch.forecast
        ruling = self.constraints.judge(value, ~watch.ruling.unchecked, action)
        return Watch(ruling, forecast)

    def charge(self, ruling: Ruling) -> Float[Array, "*batch action"]:
        return self.prices.charge(self.constraints.soft_breaks(ruling))

    def restrain(self, logits: Array, ruling: Ruling) -> Float[Array, "*batch action"]:
        return jnp.where(ruling.allowed, logits - self.charge(ruling), FORBIDDEN)

    def _forecast(self, model: WorldModel, state: Latent) -> Float[Array, " rule"]:
        return model.forecast(state, self.gain)[self.constraints.feature]
