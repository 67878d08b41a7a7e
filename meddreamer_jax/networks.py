"""The layers of the world model, the actor and the critic."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from dtr_jax.device import by_device
from dtr_jax.errors import InputError
from dtr_jax.learning.splitting import as_rows, from_rows
from meddreamer_jax.config import NetworkConfig
from meddreamer_jax.families import Distribution, family_of
from meddreamer_jax.latent import Latent, project
from meddreamer_jax.recall import recalled


class Network(nn.Module):
    config: NetworkConfig

    @nn.nowrap
    def dense(self, units: int, **options: Any) -> nn.Dense:
        return nn.Dense(units, dtype=self.config.dtype, **options)

    def normalise(self, x: Array) -> Array:
        return nn.LayerNorm(epsilon=1e-3, dtype=self.config.dtype)(x)

    def activate(self, x: Array) -> Array:
        return nn.silu(self.normalise(x))

    def deepen(self, first_layer: Array) -> Array:
        """The remaining hidden layers, given the first one before its activation."""
        x = self.activate(recalled(self, 0, first_layer))
        for layer in range(1, self.config.layers):
            x = self.dense(self.config.units, use_bias=False)(x)
            x = self.activate(recalled(self, layer, x))
        return x

    def read_classes(self, state: Latent, units: int) -> Array:
        if self.config.latent != "categorical":
            return self.dense(units, use_bias=False, name="code")(state.classes)
        shape = (self.config.categoricals, self.config.classes, units)
        spread = (self.config.categoricals * self.config.classes) ** -0.5
        kernel = self.param("classes", nn.initializers.normal(spread), shape)
        kernel, chances = jax.tree.map(
            lambda x: x.astype(self.config.dtype), (kernel, state.chances)
        )
        return project(kernel, state.classes, chances)


class Encoder(Network):
    """From the AFI layer to its share of the posterior's hidden layer."""

    @nn.compact
    def __call__(self, integrated: Float[Array, "*batch unit"]) -> Array:
        return self.dense(self.config.recurrent, use_bias=False)(
            self.deepen(integrated)
        )


class Sequence(Network):
    """h' = GRU(h, z, a). With no previous action (-1), it is a learned state."""

    num_actions: int

    @nn.compact
    def __call__(self, state: Latent, action: Int[Array, "*batch"]) -> Array:
        size = self.config.recurrent
        one_hot = jax.nn.one_hot(action, self.num_actions)
        chosen = self.dense(size, use_bias=False, name="action")(one_hot)
        x = self.activate(self.read_classes(state, size) + chosen)
        x = jnp.concatenate([x, state.recurrent], axis=-1)
        gates = self.normalise(self.dense(3 * size, use_bias=False)(x))
        reset, candidate, update = jnp.split(gates.astype(jnp.float32), 3, axis=-1)
        candidate = jnp.tanh(nn.sigmoid(reset) * candidate)
        update = nn.sigmoid(update - 1)  # Biased towards remembering.
        initial = jnp.tanh(self.param("initial", nn.initializers.zeros, (size,)))
        following = update * candidate + (1 - update) * state.recurrent
        return jnp.where(action[..., None] < 0, initial, following)


class Belief(Network):
    """The prior p(z | h), or with an encoded observation the posterior q(z | h, x)."""

    @nn.compact
    def __call__(self, recurrent: Array, encoded: Array | float = 0.0) -> Distribution:
        config, family = self.config, family_of(self.config)
        x = self.activate(self.dense(config.recurrent)(recurrent) + encoded)
        logits = self.dense(config.categoricals * family.width)(x).astype(jnp.float32)
        return family.distribution(logits.reshape(*x.shape[:-1], -1, family.width))


class StateHead(Network):
    """An MLP on (h, z). With `blank`, every output starts at 0. An `informed` one also
    reads the state's notes."""

    outputs: int
    blank: bool = True
    informed: bool = False

    @nn.compact
    def __call__(self, state: Latent) -> Float[Array, "*batch output"]:
        units = self.config.units
        batch = state.recurrent.shape[:-1]
        if len(batch) > 1:  # With one, the weights' gradients need no transposed copy.
            state = as_rows(state, batch)
        x = self.dense(units, use_bias=False)(state.recurrent)
        if self.informed:
            if state.notes is None:
                raise InputError(
                    "this actor reads notes, and the state has none; take states from "
                    "its policy's tracker, or train with history=false"
                )
            x += self.dense(units, use_bias=False, name="notes")(state.notes.summary)
        x = self.deepen(x + self.read_classes(state, units))
        init = nn.initializers.zeros if self.blank else nn.initializers.lecun_normal()
        outputs = self.dense(self.outputs, kernel_init=init, dot_general=_aligned)(x)
        outputs = outputs.astype(jnp.float32)
        return from_rows(outputs, batch) if len(batch) > 1 else outputs


def _aligned(x: Array, kernel: Array, *axes: Any, **options: Any) -> Array:
    """A product with its outputs padded, as a GPU's matrix units need them."""
    outputs = kernel.shape[1]
    padded = jnp.pad(kernel, ((0, 0), (0, -outputs % by_device(cpu=1, accelerator=8))))
    return jax.lax.dot_general(x, padded, *axes, **options)[..., :outputs]


def blank_state(config: NetworkConfig, *batch: int) -> Latent:
    kind = jnp.int32 if config.latent == "categorical" else jnp.float32
    return Latent(
        jnp.zeros((*batch, config.recurrent)),
        jnp.zeros((*batch, config.categoricals), kind),
    )
