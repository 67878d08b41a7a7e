"""Soft rules as Lagrange multipliers (METRO-RL, Eq. 14 and 15)."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

FLOOR = 0.01  # Lets a price of 0 start to grow.
CEILING = 1e3  # Where a limit that cannot be met leaves its price.
RATE = 0.02

Breaks = Bool[Array, "*row soft action"]


class Prices(NamedTuple):
    """What breaking each soft rule takes off a head's score. There may be no rules."""

    price: Float[Array, " soft"]
    limit: Float[Array, " soft"]

    @classmethod
    def free(cls, limit: ArrayLike) -> "Prices":
        return cls(jnp.zeros_like(limit), jnp.asarray(limit))

    def charge(self, breaks: Breaks) -> Float[Array, "*row action"]:
        return jnp.where(breaks, self.price[:, None], 0).sum(axis=-2)

    def ascend(self, share: Float[Array, " soft"]) -> "Prices":
        """One step of dual ascent, given the share of decisions that break each rule.

        The step is relative to both the price and the limit, so that one rate
        serves any scale of scores and any limit.
        """
        excess = (share - self.limit) / (share + self.limit)
        price = self.price + RATE * (self.price + FLOOR) * excess
        return self._replace(price=price.clip(0, CEILING))


def broken_share(
    breaks: Breaks,
    probabilities: Float[Array, "*row action"],
    weight: Float[Array, "*row"] | float = 1.0,
) -> Float[Array, " soft"]:
    """The weighted mean chance that a decision breaks each rule."""
    chance = jnp.where(breaks, probabilities[..., None, :], 0).sum(axis=-1)
    weight = jnp.broadcast_to(weight, chance.shape[:-1])
    return jnp.tensordot(weight, chance, weight.ndim) / weight.sum()
