"""The patient state s = (h, z), and fast kernels for its categorical part."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, Int, PRNGKeyArray, Shaped

from dtr_jax.device import by_device
from meddreamer_jax.notes import Notes

UNIFORM_MIX = 0.01

Chances = Float[Array, "*batch categorical class"]
Classes = Int[Array, "*batch categorical"]


class Latent(NamedTuple):
    recurrent: Float[Array, "*batch recurrent"]  # h
    # z, as the index of each one-hot. With a latent that is not categorical, z itself.
    classes: Shaped[Array, "*batch categorical"]
    # What z was drawn from. If given, gradients pass straight through a one-hot to it.
    chances: Chances | None = None
    notes: Notes | None = None  # Only an actor reads them.


def chances_of(logits: Chances) -> Chances:
    """A softmax with a little uniform mixed in, which keeps every KL finite."""
    return (1 - UNIFORM_MIX) * jax.nn.softmax(logits) + UNIFORM_MIX / logits.shape[-1]


def draw(key: PRNGKeyArray, chances: Chances) -> Classes:
    """Sample by inverse CDF: one uniform per categorical, instead of one per class."""
    count = chances.shape[-1]
    running = chances @ np.triu(np.ones((count, count), np.float32))
    uniform = jax.random.uniform(key, (*chances.shape[:-1], 1))
    return (running <= uniform).sum(axis=-1).clip(max=count - 1)


@jax.custom_jvp
def project(
    kernel: Float[Array, "categorical class unit"],
    classes: Classes,
    chances: Chances | None,
) -> Float[Array, "*batch unit"]:
    """`one_hot(classes)` times `kernel`, which a CPU takes as a sum of rows.

    Its gradients are those of the straight-through estimator,
    `one_hot + chances - stop_gradient(chances)`.
    """
    return _rows(jnp.asarray(kernel), classes)


def _rows(kernel: Array, classes: Classes) -> Array:
    return by_device(cpu=_sum_of_rows, accelerator=_one_hot_product)(kernel, classes)


def _sum_of_rows(kernel: Array, classes: Classes) -> Array:
    rows = (
        table.at[classes[..., index]].get(mode="clip", wrap_negative_indices=False)
        for index, table in enumerate(jnp.unstack(kernel))
    )
    return sum(rows, start=jnp.zeros(())).astype(kernel.dtype)


def _one_hot_product(kernel: Array, classes: Classes) -> Array:
    return _product(
        kernel, jax.nn.one_hot(classes, kernel.shape[1], dtype=kernel.dtype)
    )


def _product(kernel: Array, weights: Chances) -> Array:
    flat = weights.reshape(*weights.shape[:-2], -1)
    return flat @ kernel.reshape(-1, kernel.shape[-1])


def _project_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    kernel, classes, _ = primals
    kernel_dot, _, chances_dot = tangents
    value = project(*primals)
    terms = []
    if not isinstance(kernel_dot, SymbolicZero):
        # Its transpose adds row after row, which would stall in bfloat16.
        exact = kernel.dtype == jnp.float32
        terms.append((_rows if exact else _one_hot_product)(kernel_dot, classes))
    if chances_dot is not None and not isinstance(chances_dot, SymbolicZero):
        terms.append(_product(kernel, chances_dot))
    return value, sum(terms, start=jnp.zeros_like(value))


project.defjvp(_project_jvp, symbolic_zeros=True)
