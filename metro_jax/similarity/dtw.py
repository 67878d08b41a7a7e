"""Dynamic time warping between every pair from two sets of multivariate series.

    D[i, j] = |a[i] - b[j]|^2 + min(D[i-1, j-1], D[i-1, j], D[i, j-1])

The distance is the root of the last cell. Pairs are warped a tile at a time, and a
tile holds series of about one length, so a long series costs only its own pairs.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from dtr_jax.device import by_device

SHORT = 16  # Up to this length the recursion is unrolled.
FAR = 1e30  # A cost that no path pays. Finite, since it is multiplied by 0.
ROUNDING = 2e-6  # The error of a summed cost, as a share of the pair's squares.
# The steps that a left and a right tile hold. A CPU's keep their costs in its cache.
CPU_TILE, ACCELERATOR_TILE = (1024, 2048), (16384, 4096)


class Series(NamedTuple):
    """Series `i` is the rows `offsets[i]:offsets[i + 1]`. None is empty."""

    values: Float[np.ndarray, "step feature"]
    offsets: Int[np.ndarray, " boundary"]

    @property
    def lengths(self) -> Int[np.ndarray, " series"]:
        return np.diff(self.offsets)

    def take(self, chosen: Int[np.ndarray, " chosen"]) -> "Series":
        lengths = self.lengths[chosen]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        shift = np.repeat(self.offsets[chosen] - offsets[:-1], lengths)
        return Series(self.values[np.arange(offsets[-1]) + shift], offsets)


class Tile(NamedTuple):
    """Series that end together: a shorter one is padded at its start, with zeros."""

    values: Float[Array, "time series feature"]
    real: Bool[Array, "time series"]


def dtw(
    left: Series, right: Series, tile: tuple[int, int] | None = None
) -> Float[np.ndarray, "left right"]:
    """The distance of every pair, in float32. Fill the gaps first (`fill_gaps`)."""
    tile = tile or by_device(cpu=CPU_TILE, accelerator=ACCELERATOR_TILE)
    origin = right.values.mean(axis=0)  # Costs are expanded squares: keep them small.
    distances = np.empty((len(left.lengths), len(right.lengths)), np.float32)
    right_tiles = list(_tiles(right, origin, tile[1]))
    in_order = np.concatenate([members for members, _ in right_tiles]).argsort()

    def store(rows: np.ndarray, results: list[Array]) -> None:
        blocks = [
            np.asarray(result)[: len(rows), : len(members)]
            for result, (members, _) in zip(results, right_tiles, strict=True)
        ]
        distances[rows] = np.hstack(blocks).take(in_order, axis=1)

    # The device works on one strip while the host stores the one before.
    pending = []
    for rows, strip in _tiles(left, origin, tile[0]):
        pending.append((rows, [warp(strip, other) for _, other in right_tiles]))
        if len(pending) > 1:
            store(*pending.pop(0))
    store(*pending.pop())
    return distances


@jax.jit
def warp(left: Tile, right: Tile) -> Float[Array, "left right"]:
    """The distances between two tiles.

    Two more columns make each cost one inner product. It is |a - b|^2 between real
    steps, 0 between padding and FAR between one of each, so the best path runs
    through the padding for nothing and leaves it at both series' first steps.
    """
    a_squares, b_squares = (jnp.square(each.values).sum(-1) for each in (left, right))
    a_extra = [jnp.where(left.real, a_squares, FAR), left.real]
    b_extra = [right.real, jnp.where(right.real, b_squares, FAR)]
    a = jnp.dstack([-2 * left.values, *a_extra])
    b = jnp.dstack([right.values, *b_extra])
    # The cells just outside the table, which padding reaches for nothing.
    side = jnp.where(left.real, FAR, 0)[:, :, None]
    top = jnp.where(right.real, FAR, 0)[:, None, :]
    recursion = _unrolled if max(len(a), len(b)) <= SHORT else _scanned
    total = recursion(a, b, side, top)
    noise = ROUNDING * (a_squares.sum(0)[:, None] + b_squares.sum(0))
    return jnp.sqrt(jnp.where(total > noise, total, 0))


def _unrolled(a: Array, b: Array, side: Array, top: Array) -> Array:
    """One product, then one fused loop over the pairs that stores no cell."""
    rows, columns = a.shape[1], b.shape[1]
    costs = _costs(a, b)
    above = [jnp.zeros((), a.dtype), *top]
    for i in range(len(a)):
        row = [side[i]]
        for j in range(len(b)):
            cost = costs[i * rows : (i + 1) * rows, j * columns : (j + 1) * columns]
            row.append(cost + _least(above[j], above[j + 1], row[j]))
        above = row
    return above[-1]


def _scanned(a: Array, b: Array, side: Array, top: Array) -> Array:
    """Row by row, so that memory grows with one length and not with both."""
    shape = (len(b), a.shape[1], b.shape[1])

    def cell(
        carry: tuple[Array, Array], inputs: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], Array]:
        cost, above = inputs
        total = cost + _least(*carry, above)
        return (above, total), total

    def row(
        carry: tuple[Array, Array], inputs: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], None]:
        corner, above = carry
        step, edge = inputs[0], jnp.broadcast_to(inputs[1], shape[1:])
        costs = _costs(step, b).reshape(len(step), len(b), -1).swapaxes(0, 1)
        return (edge, jax.lax.scan(cell, (corner, edge), (costs, above))[1]), None

    start = jnp.zeros(shape[1:], a.dtype), jnp.broadcast_to(top, shape)
    (_, last), _ = jax.lax.scan(row, start, (a, side))
    return last[-1]


def _costs(a: Array, b: Array) -> Array:
    width = a.shape[-1]
    return jnp.matmul(a.reshape(-1, width), b.reshape(-1, width).T, precision="highest")


def _least(first: Array, second: Array, third: Array) -> Array:
    # `jnp.minimum` looks out for NaN, which takes a CPU several instructions.
    lesser = jnp.where(first < second, first, second)
    return jnp.where(lesser < third, lesser, third)


def _tiles(
    series: Series, origin: Float[np.ndarray, " feature"], steps: int
) -> Iterator[tuple[Int[np.ndarray, " member"], Tile]]:
    """Tiles of about `steps` steps, in few enough shapes that few are compiled."""
    # A CPU takes NumPy's arrays as they are, sooner than `device_put` returns.
    lengths, place = series.lengths, by_device(cpu=tuple, accelerator=jax.device_put)
    bands = 2 ** np.ceil(np.log2(np.maximum(lengths, SHORT))).astype(int)
    for band in np.unique(bands):
        members = np.flatnonzero(bands == band)
        length = int(lengths[members].max() if band == SHORT else band)
        most = max(steps >> (max(length, 8) - 1).bit_length(), 16)
        size = min(most, 4 ** (((len(members) - 1).bit_length() + 1) // 2))
        for start in range(0, len(members), size):
            chosen = members[start : start + size]
            filled = np.resize(chosen, size)
            rows = series.offsets[filled + 1] + np.arange(-length, 0)[:, None]
            real = rows >= series.offsets[filled]
            values = (series.values.take(rows * real, 0) - origin) * real[..., None]
            arrays: Any = values.astype(np.float32), real
            yield chosen, Tile(*place(arrays))
