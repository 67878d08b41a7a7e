"""Run a tracker over ragged stays, in a few fixed shapes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from dtr_jax.data.episodes import NO_ACTION, Episodes
from dtr_jax.policy.observation import Observation
from dtr_jax.policy.trackers import Tracker

LANES = (256, 16, 1)  # The only batch sizes that are ever compiled.
CHUNK = 16  # Rows of each lane in one call.
# A very long stay leaves few lanes. Their calls then take as many rows in all as usual.
LONG_LANE = 16_384


class Rows(NamedTuple):
    """Stays laid end to end, holding only what a policy may see."""

    observation: Observation
    previous_action: Int[Array | np.ndarray, "*row"]
    first: Bool[Array | np.ndarray, "*row"]


def rows_of(episodes: Episodes) -> Rows:
    first = episodes.position == 0
    observation: Any = (episodes.values, episodes.measured, episodes.hours)
    previous_action = np.where(first, NO_ACTION, np.roll(episodes.action, 1))
    return Rows(Observation(*observation), previous_action, first)


def take(tree: Any, index: Any) -> Any:
    """Index the leading axes of every array in a pytree."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def lane_bounds(first: Bool[Array | np.ndarray, " row"]) -> Int[np.ndarray, " bound"]:
    """Where to cut the rows, at the starts of stays, into lanes of about equal length.

    A lane is never much shorter than the longest stay, so padding at most doubles
    the work.
    """
    total = len(first)
    starts = np.append(np.flatnonzero(first), total)
    lanes = next(count for count in LANES if count * np.diff(starts).max() <= total)
    return starts[np.searchsorted(starts, np.linspace(0, total, lanes + 1))]


def track(tracker: Tracker, rows: Rows) -> Any:
    """Every row's features, as NumPy arrays in the order of `rows`."""
    bounds = lane_bounds(rows.first)
    total, lanes = len(rows.first), len(bounds) - 1
    carry, features, longest = _start(tracker, lanes), None, np.diff(bounds).max()
    length = CHUNK * LANES[0] // lanes if longest > LONG_LANE else CHUNK
    for offset in range(0, longest, length):
        index = bounds[:-1] + np.arange(offset, offset + length)[:, None]
        real = index < bounds[1:]
        carry, chunk = _scan(tracker, carry, take(rows, np.where(real, index, 0)))
        chunk = jax.device_get(chunk)
        if features is None:
            features = jax.tree.map(
                lambda leaf: np.empty((total, *leaf.shape[2:]), leaf.dtype), chunk
            )
        for whole, part in zip(*map(jax.tree.leaves, (features, chunk)), strict=True):
            whole[index[real]] = part[real]
    return features


@jax.jit(static_argnums=1)
def _start(tracker: Tracker, lanes: int) -> Any:
    return jax.vmap(tracker.start, axis_size=lanes)()


@jax.jit
def _scan(tracker: Tracker, carry: Any, chunk: Rows) -> tuple[Any, Any]:
    fresh = tracker.start()

    def step(carry: Any, row: Any) -> tuple[Any, Any]:
        carry = jax.tree.map(lambda a, b: jnp.where(row.first, a, b), fresh, carry)
        return tracker.step(carry, row.observation, row.previous_action)

    return jax.lax.scan(jax.vmap(step), carry, chunk)
