"""Networks shared by the methods, and one gradient update."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from dtr_jax.policy.heads import Head


class MLP(nn.Module):
    hidden: tuple[int, ...]
    outputs: int

    def __call__(self, features: Float[Array, "*batch input"]) -> Array:
        return self.with_hidden(features)[0]

    @nn.compact
    def with_hidden(self, x: Float[Array, "*batch input"]) -> tuple[Array, Array]:
        """The outputs and the last hidden layer."""
        for index, width in enumerate(self.hidden):
            x = nn.relu(nn.Dense(width, name=f"layer{index}")(x))
        return nn.Dense(self.outputs, name=f"layer{len(self.hidden)}")(x), x


def silu_layers(x: Float[Array, "*batch input"], hidden: tuple[int, ...]) -> Array:
    """Hidden layers, which belong to the compact module that calls this."""
    for width in hidden:
        x = nn.silu(nn.Dense(width)(x))
    return x


def mlp_like(params: Any) -> MLP:
    """The network that these weights belong to."""
    *hidden, outputs = (
        params[f"layer{index}"]["bias"].shape[-1] for index in range(len(params))
    )
    return MLP(tuple(hidden), outputs, parent=None)


def mlp_head(params: Any) -> Head:
    return Head(mlp_like(params), params)


@jax.jit(static_argnums=0)
def init_params(network: nn.Module, key: PRNGKeyArray, *example: Any) -> Any:
    return network.init(key, *example)["params"]


class Fitting(NamedTuple):
    """Weights under gradient descent."""

    params: Any
    moments: Any

    @staticmethod
    @jax.jit
    def start(params: Any) -> "Fitting":
        return Fitting(params, optax.scale_by_adam().init(params))

    def descend(
        self,
        loss: Callable[[Any], tuple[Array, Any]],
        rate: ArrayLike,
        clip: float = 0,
    ) -> tuple["Fitting", Any]:
        """One update on `loss(params) -> (loss, extras)`; returns the extras."""
        grads, extras = jax.grad(loss, has_aux=True)(self.params)
        return self.update(grads, rate, clip), extras

    def update(self, grads: Any, rate: ArrayLike, clip: float = 0) -> "Fitting":
        """One Adam step. A `clip` above 0 limits the gradient's global norm."""
        if clip:
            # Row by row first: XLA's CPU reduction over several axes is far slower.
            rows = [jnp.square(g).sum(axis=-1).ravel() for g in jax.tree.leaves(grads)]
            norm = jnp.sqrt(jnp.concatenate(jax.lax.optimization_barrier(rows)).sum())
            grads = optax.tree.scale(clip / jnp.maximum(norm, clip), grads)
        updates, moments = optax.scale_by_adam().update(grads, self.moments)
        return Fitting(
            optax.tree.add_scale(self.params, jnp.negative(rate), updates), moments
        )

    def decay(self, share: ArrayLike) -> "Fitting":
        """Weight decay, which spares the biases."""
        params = jax.tree.map(lambda x: x - share * x * (x.ndim > 1), self.params)
        return self._replace(params=params)

    def annealed(self, rate: float, steps: int) -> ArrayLike:
        """`rate`, falling along a cosine to a fiftieth of itself over `steps`."""
        return optax.cosine_decay_schedule(rate, steps, 0.02)(self.moments.count)


def mean_over(function: Callable[[Array], Any], items: Array) -> Any:
    """The mean of `function` over `items`, holding one result at a time."""
    if len(items) == 1:
        return function(items[0])
    function = jax.jit(function)  # Traced once, for its shapes and for the scan.
    total, _ = jax.lax.scan(
        lambda total, item: (optax.tree.add(total, function(item)), None),
        optax.tree.zeros_like(jax.eval_shape(function, items[0])),
        items,
    )
    return optax.tree.scale(1 / len(items), total)
