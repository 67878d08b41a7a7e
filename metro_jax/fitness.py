"""The default fitness: how well the critic thinks of a candidate's choices."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from dtr_jax.device import by_device
from dtr_jax.learning.networks import mlp_head
from dtr_jax.policy.tracking import take

UNROLL = 32  # Actions compared in one loop.
SCREEN_PARTS = 16
CPU_TILE = 6144  # States scored at once, so that a layer's output stays in cache.


class MeanMerit(struct.PyTreeNode):
    """The mean merit of an MLP's best allowed action, over a fixed set of states."""

    features: Float[Array, "tile state input"]
    merit: Float[Array, "tile action state"]  # Divided by the number of states.
    allowed: Bool[Array, "tile action state"]

    @classmethod
    def create(
        cls,
        features: Float[Array, "state input"],
        merit: Float[Array, "state action"],
        allowed: Bool[Array, "state action"],
        tile: int | None = None,
    ) -> "MeanMerit":
        """`tile` is the most states scored at once; its default follows the device."""
        states = len(features)
        tile = tile or by_device(cpu=CPU_TILE, accelerator=states)
        tiles = -(-states // tile)

        def cut(array: Array) -> Array:
            padded = jnp.pad(array, ((0, -states % tiles), (0, 0)))
            return padded.reshape(tiles, -1, array.shape[1])

        return cls(cut(features), cut(merit / states).mT, cut(allowed).mT)

    def __call__(self, params: Any, key: PRNGKeyArray) -> Float[Array, ""]:
        trunk = dict(params)
        output = trunk.pop(f"layer{len(params) - 1}")
        # Transposed for real: folded into the product, it selects a slower routine.
        kernel = jax.lax.optimization_barrier(output["kernel"].T)

        def total(tile: MeanMerit) -> Array:
            hidden = jax.nn.relu(mlp_head(trunk)(tile.features))
            # With states on the last axis, a running maximum over the actions is one
            # vector loop. An argmax would cost as much as the network.
            scores = kernel @ hidden.T + output["bias"][:, None]
            rows = scores, tile.merit, tile.allowed
            worst = jnp.full(len(hidden), -jnp.inf), jnp.zeros(len(hidden))
            (_, merit), _ = jax.lax.scan(_keep_better, worst, rows, unroll=UNROLL)
            return merit.sum()

        return jax.lax.map(total, self).sum()


class Screen(struct.PyTreeNode):
    """A rough `MeanMerit`, on the one part of its states that the key picks."""

    parts: MeanMerit

    @classmethod
    def create(cls, features: Array, merit: Array, allowed: Array) -> "Screen":
        size = -(-len(features) // SCREEN_PARTS)
        return cls(MeanMerit.create(features, merit, allowed, size))

    def __call__(self, params: Any, key: PRNGKeyArray) -> Float[Array, ""]:
        part = jax.random.randint(key, (1,), 0, len(self.parts.features))
        return take(self.parts, part)(params, key)


def _keep_better(best: Any, action: Any) -> tuple[Any, None]:
    score, merit, allowed = action
    wins = allowed & (score > best[0])
    return (jnp.where(wins, score, best[0]), jnp.where(wins, merit, best[1])), None
