"""Differentiate a head that has already run, without repeating its hidden products."""

from collections.abc import Callable
from typing import Any

import jax
from flax import linen as nn
from jaxtyping import Array

from dtr_jax.policy.heads import Head

SUMS = "sums"  # The Flax collection of what each hidden layer's products add up to.


class Recalling(Head):
    """A head that calls each of its layers once, and needs only first derivatives."""


def record(head: Callable[[Any], Array], state: Any) -> tuple[Array, Any]:
    """`head(state)`, and the sums to `replay`. Only a `Recalling` head has any."""
    if not isinstance(head, Recalling):
        return head(state), {}
    return head.network.apply({"params": head.params}, state, mutable=SUMS)


def replay(head: Callable[[Any], Array], state: Any, sums: Any) -> Any:
    """`head(state)` once more, for its gradients."""
    if not isinstance(head, Recalling):
        return head(state)
    return head.network.apply({"params": head.params, **sums}, state)


def recalled(network: nn.Module, layer: int, total: Array) -> Array:
    """A layer's `total`, which is kept under `record` and looked up under `replay`."""
    if network.is_mutable_collection(SUMS):
        network.put_variable(SUMS, str(layer), total)
    elif network.has_variable(SUMS, str(layer)):
        return _known(network.get_variable(SUMS, str(layer)), total)
    return total


@jax.custom_jvp
def _known(value: Array, computed: Array) -> Array:
    """`value`, with the gradients of `computed`, which the compiler then leaves out."""
    return value


_known.defjvp(lambda primals, tangents: (primals[0], tangents[1]))
