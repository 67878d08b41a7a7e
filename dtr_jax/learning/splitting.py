"""How a step says which of its work several devices may divide.

Weights and data are whole on every device. A step marks its batch, and the compiler
divides all that follows from it and sums the gradients. With one device, these
functions add nothing to a program.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from dtr_jax.policy.tracking import take

AXIS = "devices"
Tree = TypeVar("Tree")


def split(batch: Tree) -> Tree:
    """Divide the first axis of every array among the devices."""
    return _laid_out(batch, PartitionSpec(AXIS))


def whole(tree: Tree) -> Tree:
    """Give every device all of every array."""
    return _laid_out(tree, PartitionSpec())


def in_parts(function: Callable[[Any, Any], Any], items: Any, shared: Any) -> Any:
    """`function(items, shared)`, for a function that treats each item on its own.

    Each device calls it on its part of the first axis. Unlike `split`, this also
    divides a loop over the items. Traced arrays must come as arguments.
    """
    devices, count = _devices(), len(jax.tree.leaves(items)[0])
    if devices == 1:
        return function(items, shared)
    if spare := -count % devices:
        items = take(items, np.arange(count + spare) % count)
    part, arrays = PartitionSpec(AXIS), jax.tree.map(_if_array, shared)
    mapped = jax.shard_map(
        lambda own, arrays: function(own, overlaid(shared, arrays)),
        in_specs=(part, PartitionSpec()),
        out_specs=part,
        check_vma=False,
    )
    return take(whole(mapped(whole(items), arrays)), slice(count))


def overlaid(tree: Tree, changes: Any) -> Tree:
    """`changes`, with the leaves of `tree` where it has None."""
    return jax.tree.map(
        lambda new, old: old if new is None else new,
        changes,
        tree,
        is_leaf=lambda x: x is None,
    )


def as_rows(tree: Tree, batch: Sequence[int]) -> Tree:
    """Make the leading axes, of shape `batch`, into one. `from_rows` undoes it.

    The last of them, as in [time, batch], is the one that devices divide. It then
    goes first, or each device would need the others' rows.
    """

    def merge(x: Any) -> Any:
        if batch and _devices() > 1:
            x = jnp.moveaxis(x, len(batch) - 1, 0)
        return x.reshape(math.prod(batch), *x.shape[len(batch) :])

    return jax.tree.map(merge, tree)


def from_rows(tree: Tree, batch: Sequence[int]) -> Tree:
    def restore(x: Any) -> Any:
        if batch and _devices() > 1:
            x = x.reshape(batch[-1], *batch[:-1], *x.shape[1:])
            return jnp.moveaxis(x, 0, len(batch) - 1)
        return x.reshape(*batch, *x.shape[1:])

    return jax.tree.map(restore, tree)


def _if_array(leaf: Any) -> Any:
    return leaf if isinstance(leaf, jax.Array) else None


def _laid_out(tree: Tree, spec: PartitionSpec) -> Tree:
    return tree if _devices() == 1 else jax.lax.with_sharding_constraint(tree, spec)


def _devices() -> int:
    """Within `in_parts` there is one."""
    mesh = jax.sharding.get_abstract_mesh()
    return mesh.shape[AXIS] if AXIS in mesh.auto_axes else 1
