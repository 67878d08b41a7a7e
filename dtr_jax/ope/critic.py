"""Fitted Q evaluation, cross-fitted, with each stay's influence on the estimate.

The equations are those of `linear_q`. They are sums over rows, so one pass
gives every fold's, and each fold is scored by the solution of all the others'.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float
from scipy.linalg import lu_factor, lu_solve

from dtr_jax.data.episodes import Episodes
from dtr_jax.learning.clock import with_clock
from dtr_jax.learning.fourier import Basis, random_basis
from dtr_jax.ope.estimators import QFit
from dtr_jax.ope.history import history_of
from dtr_jax.ope.linear_q import WAVES, QRows, design, ridge
from dtr_jax.policy.conduct import Chances
from dtr_jax.policy.scaler import fit_scaler
from dtr_jax.policy.tracking import take

FOLDS = 5
TILE = 512
FEW_ROWS = 5000  # They get a smaller basis, or solving would be most of the work.


class Fitted(NamedTuple):
    value: Float[np.ndarray, "step reward"]  # V, by the other folds' fit.
    residual: Float[np.ndarray, "step reward"]  # The TD error, likewise.
    # The weight of a step's residual in the sum of a group's V(s0).
    leverage: Float[np.ndarray, "step reward group"]

    def of(self, episodes: Episodes, reward: int, group: int) -> QFit:
        residual, first = self.residual[:, reward], episodes.offsets[:-1]
        influence = np.add.reduceat(self.leverage[:, reward, group] * residual, first)
        return QFit(self.value[first, reward], residual, influence - influence.mean())


@dataclass(frozen=True, eq=False)
class Critic:
    """It is fitted on the scored stays alone: a policy's own training stays would
    share their luck with it. A cut-off record ends where it was cut off."""

    episodes: Episodes
    inputs: Float[np.ndarray, "step input"]
    basis: Basis

    @classmethod
    def of(cls, episodes: Episodes) -> "Critic":
        timed = with_clock(episodes)
        inputs = history_of(timed, fit_scaler(timed))
        count = inputs.shape[1]
        spread = np.full(count, (count / 2) ** -0.5, np.float32)
        waves = WAVES if len(inputs) > FEW_ROWS else WAVES // 4
        draw = jax.jit(random_basis, static_argnums=2)
        return cls(episodes, inputs, draw(jax.random.key(0), spread, waves))

    def fit(
        self,
        policy: Chances,
        rewards: Float[np.ndarray, "step reward"],
        discount: float,
        groups: Bool[np.ndarray, "stay group"],
    ) -> Fitted:
        stays = self.episodes
        position = stays.position
        per_row: Any = (
            self.inputs,
            position,
            stays.action[:, None] == np.arange(stays.num_actions),
            rewards.astype(np.float32),
            np.float32(discount) * ~stays.last,
        )
        starts = groups[stays.stay] & (position == 0)[:, None]
        fold = (pd.factorize(stays.patient)[0] % FOLDS)[stays.stay]
        folds = [np.flatnonzero(fold == number) for number in range(FOLDS)]
        columns = QRows(*per_row), policy.astype(np.float32)

        def tiles(steps: np.ndarray) -> Iterator[tuple[np.ndarray, Any]]:
            for begin in range(0, len(steps), TILE):
                real = steps[begin : begin + TILE]
                index = np.resize(real, TILE)
                now, after = (take(columns, (index + n) % len(fold)) for n in (0, 1))
                yield real, (now, after, starts[index], np.arange(TILE) < len(real))

        shapes = _terms.eval_shape(self.basis, next(tiles(folds[0]))[1])
        sums = [[np.zeros(x.shape, x.dtype) for x in shapes] for _ in folds]
        for number, steps in enumerate(folds):
            for _, tile in tiles(steps):
                sums[number] = _add(sums[number], self.basis, tile)
        weights, pull = _solve(jax.device_get(sums))

        widths = rewards.shape[1], rewards.shape[1], groups.shape[1]
        value, residual, leverage = fitted = [np.empty((len(fold), n)) for n in widths]
        for steps, own in zip(folds, weights, strict=True):
            for real, tile in tiles(steps):
                parts = jax.device_get(_read_off(self.basis, tile, own, pull))
                for whole, part in zip(fitted, parts, strict=True):
                    whole[real] = part[: len(real)]
        shape = (*value.shape, groups.shape[1])
        return Fitted(value, residual, np.broadcast_to(leverage[:, None], shape))


@jax.jit
@jax.default_matmul_precision("highest")
def _terms(basis: Basis, tile: Any) -> list[Array]:
    now, after, starts, real = tile
    logged, change, chosen = design(basis, now, after)
    logged, starts = logged * real[:, None], 1.0 * starts * real[:, None]
    return [logged.T @ change, logged.T @ now[0].reward, chosen.T @ starts]


@jax.jit(donate_argnums=0)
def _add(sums: list[Any], basis: Basis, tile: Any) -> list[Any]:
    return jax.tree.map(jnp.add, sums, _terms(basis, tile))


def _solve(sums: list[list[np.ndarray]]) -> tuple[list[np.ndarray], np.ndarray]:
    """Each fold's weights, fitted without it, and the pull of the whole fit."""

    def solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
        return lu_solve(
            lu_factor(matrix, check_finite=False), right, check_finite=False
        )

    matrix, rewards, starts = (np.sum(parts, 0) for parts in zip(*sums, strict=True))
    matrix += ridge(len(matrix))
    weights = [solve(matrix - own[0], rewards - own[1]) for own in sums]
    return weights, solve(matrix.T, starts)


@jax.jit
@jax.default_matmul_precision("highest")
def _read_off(basis: Basis, tile: Any, weights: Array, pull: Array) -> list[Array]:
    now, after, *_ = tile
    logged, change, chosen = design(basis, now, after)
    return [chosen @ weights, now[0].reward - change @ weights, logged @ pull]
