"""A scan over networks, in the form that suits a CPU and a batch of few rows.

A plain scan adds to every weight's gradient at each step. This one keeps each layer's
inputs and its outputs' gradients, and multiplies them once, after the last step. It
also puts the weights on the left of each product, where they need no repacking.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax.traverse_util import flatten_dict
from jax.lax import optimization_barrier, stop_gradient
from jaxtyping import Array, Float

from dtr_jax.learning.splitting import as_rows
from dtr_jax.policy.heads import Head
from meddreamer_jax.latent import project

Path = tuple[str, ...]  # Of a weight in its network.
Step = Callable[[Sequence[Any], Any, Any], tuple[Any, Any]]


class Slot(NamedTuple):
    """Zeros. In place of their gradients, a layer returns what it read and the
    gradient of what it wrote."""

    read: Float[Array, "*time batch input"]
    written: Float[Array, "*time batch unit"]


def plain_scan(step: Step, heads: Sequence[Head], carry: Any, rows: Any) -> tuple:
    return jax.lax.scan(partial(step, heads), carry, rows)


def deferring_scan(step: Step, heads: Sequence[Head], carry: Any, rows: Any) -> tuple:
    """`plain_scan` and its `jax.grad`, to rounding. It has no other derivatives.

    `step` calls each head once, on the one batch axis of `carry`.
    """
    shape = len(jax.tree.leaves(rows)[0]), len(jax.tree.leaves(carry)[0])
    kernels = [_kernels(head) for head in heads]
    slots = jax.tree.map(partial(_slot, shape), kernels)
    fixed = jax.tree.map(
        lambda x: (x, optimization_barrier(x.T)), stop_gradient(kernels)
    )

    def body(carry: Any, row: Any) -> tuple[Any, Any]:
        parts = zip(heads, fixed, row[0], strict=True)
        return step([partial(_call, *part) for part in parts], carry, row[1])

    return jax.lax.scan(body, carry, (slots, rows))


def _kernels(head: Head) -> dict[Path, Array]:
    dtype = head.network.config.dtype
    return {
        path: weights.astype(dtype)
        for path, weights in flatten_dict(head.params).items()
        if weights.ndim > 1
    }


def _call(
    head: Head,
    fixed: dict[Path, tuple[Array, Array]],
    slots: dict[Path, Slot],
    *inputs: Any,
) -> Any:
    """`head(*inputs)`, with the gradients of its kernels going to `slots`."""

    def layer(plain: Any, args: Any, options: Any, context: Any) -> Any:
        module, method = context.module, context.method_name
        if isinstance(module, nn.Dense) and method == "__call__":
            path = *module.path, "kernel"
            (kernel, transposed), x = fixed[path], args[0].astype(module.dtype)
            y = _passed(_times(transposed, stop_gradient(x)), x, x, kernel, slots[path])
            if module.use_bias:
                y += module.get_variable("params", "bias").astype(y.dtype)
            return y
        if method == "read_classes" and (path := (*module.path, "classes")) in fixed:
            (kernel, _), (_, classes, chances, _) = fixed[path], args[0]
            # Even bfloat16 holds the index of a class exactly.
            y, read = project(kernel, classes, None), classes.astype(kernel.dtype)
            return _passed(y, chances, read, kernel, slots[path])
        return plain(*args, **options)

    with nn.intercept_methods(layer):
        return head(*inputs)


def _times(matrix: Array, rows: Array) -> Array:
    """`rows @ matrix.T`. The barrier keeps the compiler from swapping them back."""
    return optimization_barrier(jnp.inner(matrix, rows)).T


@jax.custom_vjp
def _passed(y: Array, x: Array, read: Array, kernel: Array, slot: Slot) -> Array:
    """`y`, with the gradients of `x @ kernel`."""
    return y


def _passed_back(kept: Any, gradient: Array) -> tuple:
    x, read, kernel = kept
    to_x = _times(kernel.reshape(-1, kernel.shape[-1]), gradient)
    return None, to_x.reshape(x.shape).astype(x.dtype), None, None, Slot(read, gradient)


_passed.defvjp(lambda y, x, read, kernel, _: (y, (x, read, kernel)), _passed_back)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _slot(shape: tuple[int, int], kernel: Array) -> Slot:
    widths = len(kernel), kernel.shape[-1]
    return Slot(*(jnp.zeros((*shape, width), kernel.dtype) for width in widths))


def _slot_back(shape: tuple[int, int], kernel: Array, filled: Slot) -> tuple[Array]:
    read, gradient = as_rows(filled, shape)
    if kernel.ndim == 2:
        return (read.T @ gradient,)
    return jax.vjp(lambda x: project(x, read.astype(int), None), kernel)[1](gradient)


_slot.defvjp(lambda shape, kernel: (_slot(shape, kernel), kernel), _slot_back)
