"""The dueling network."""

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from dtr_jax.learning.networks import MLP


class Dueling(nn.Module):
    """Q = V + scale (A - mean A). V reads the advantage stream's last hidden layer."""

    advantage: MLP
    scale: float

    @nn.compact
    def __call__(self, features: Float[Array, "*batch input"]) -> Array:
        _, hidden = self.advantage.with_hidden(features)
        last = self.advantage.variables["params"][f"layer{len(self.advantage.hidden)}"]
        own = self.param(
            "value", lambda _: jax.tree.map(lambda x: jnp.zeros_like(x[..., :1]), last)
        )
        # One product for both streams: a CPU is slow with V's single column.
        both = jax.tree.map(lambda *parts: jnp.hstack(parts), last, own)
        outputs = hidden @ both["kernel"] + both["bias"]
        advantage, value = outputs[..., :-1], outputs[..., -1:]
        return value + self.scale * (advantage - advantage.mean(-1, keepdims=True))
