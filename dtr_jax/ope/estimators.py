"""Off-policy estimators on ragged stays, on the data and on every resample of it.

With w[i, t] the product of the probability ratios of stay i up to step t, W[i] the
last of them, G[i] the discounted return and d = r + discount V(s') - Q(s, a):

    IS      mean_i W G                   WIS     sum_i W G / sum_i W
    PDIS    mean_i sum_t g^t w r         CWPDIS  sum_t g^t (sum_i w r / sum_i w)
    DR      mean_i V(s0) + PDIS of d     WDR     mean_i V(s0) + CWPDIS of d

A finished stay keeps its last weight in the denominators. The sums run on the host
in float64 and weights are kept as logarithms, because their products span more than
any float32 can.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array

from dtr_jax.data.episodes import Episodes
from dtr_jax.ope.intervals import Draws, Resamples

ESTIMATORS = ("is", "pdis", "wis", "cwpdis", "fqe", "dr", "wdr")
NO_WEIGHT = -1e300  # A logarithm that, unlike -inf, can be subtracted.
SPAN = 1024  # Positions in a stay whose draws are held at once.

PerStep = Float[np.ndarray, " step"]


class QFit(NamedTuple):
    """What the estimators need of a Q function fitted for the policy."""

    start: Float[np.ndarray, " stay"]  # V of each stay's first row.
    residual: PerStep  # d
    influence: Float[np.ndarray, " stay"]  # Each stay's pull on FQE through the fit.


Asked = tuple[PerStep, float, QFit]  # A reward, its discount and its fit.


class _Span(NamedTuple):
    """The steps that have weight, at some of the positions."""

    positions: slice
    steps: Int[np.ndarray, " step"]
    place: Int[np.ndarray, " step"]  # Among those positions.
    offsets: Int[np.ndarray, " boundary"]


class Estimators:
    """One policy's weights on the `member` stays. Call it with any reward."""

    @np.errstate(all="ignore")
    def __init__(
        self,
        episodes: Episodes,
        ratio: PerStep,
        resamples: Resamples,
        member: Bool[np.ndarray, " stay"] | None = None,
    ) -> None:
        self._offsets, self._position = episodes.offsets, episodes.position
        self._resamples, self._last = resamples, episodes.offsets[1:] - 1
        self._member = np.ones(len(episodes)) if member is None else 1.0 * member
        ratio = ratio * np.repeat(self._member, episodes.lengths)
        log_weight = _running_log_product(ratio, episodes)
        self._weight, final = np.exp(log_weight), log_weight[self._last]
        self._final = np.exp(final - final.max(initial=NO_WEIGHT))

        # Each step's weights are divided by their largest, whose log is kept apart.
        self._shift = np.full(episodes.lengths.max(), NO_WEIGHT)
        np.maximum.at(self._shift, self._position, log_weight)
        self._scaled = np.exp(log_weight - self._shift[self._position])

    @property
    def ess(self) -> float:
        """Effective sample size of the whole-stay weights: (sum W)^2 / sum W^2."""
        weight = self._final
        return float(weight.sum() ** 2 / (weight @ weight)) if weight.any() else 0.0

    @np.errstate(all="ignore")
    def ess_by_step(self) -> Float[np.ndarray, " position"]:
        """The same for each step's weights, those of finished stays included."""

        def log_total(power: int) -> np.ndarray:
            running, ending = (
                np.log(np.bincount(self._position[at], self._scaled[at] ** power))
                + power * self._shift
                for at in (slice(None), self._last)
            )
            return np.logaddexp(running, _before(ending))

        return np.nan_to_num(np.exp(2 * log_total(1) - log_total(2)))

    @np.errstate(all="ignore")  # 0/0 marks an estimate that is undefined on a draw.
    def __call__(self, *asked: Asked) -> list[dict[str, Draws]]:
        """For each reward every estimate, and under "logged" and "weight" the means of
        G and W. The rewards share the work on the weights."""
        pairs = []
        for reward, discount, fit in asked:
            decay = (discount ** np.arange(len(self._shift)))[self._position]
            pairs.append((decay * reward, decay * fit.residual))
        normalised = np.split(self._normalised([*chain(*pairs)]), len(pairs))
        fits = (fit for _, _, fit in asked)
        return list(map(self._estimates, fits, pairs, normalised))

    def _estimates(
        self, fit: QFit, decayed: Sequence[PerStep], normalised: np.ndarray
    ) -> dict[str, Draws]:
        reward, residual = decayed
        logged, start = self._member * self._by_stay(reward), self._member * fit.start
        terms = {
            "logged": logged,
            "weight": self._weight[self._last],
            "is": self._weight[self._last] * logged,
            "pdis": self._by_stay(self._weight * reward),
            "fqe": start + fit.influence,
            "dr": start + self._by_stay(self._weight * residual),
        }
        others = [start, self._member, self._final * logged, self._final]
        *totals, start, stays, weighted, weight = self._resamples.sums(
            np.column_stack([*terms.values(), *others])
        )
        reward, residual = normalised
        return dict(zip(terms, np.divide(totals, stays), strict=True)) | {
            "wis": weighted / weight,
            # With no stay followed to its end, some step has no weight to divide by.
            "cwpdis": np.where(weight > 0, reward, np.nan),
            "wdr": start / stays + residual,
        }

    def _by_stay(self, terms: PerStep) -> Float[np.ndarray, " stay"]:
        return np.add.reduceat(terms, self._offsets[:-1])

    def _normalised(self, terms: Sequence[PerStep]) -> Float[np.ndarray, "term draw"]:
        """sum_t (sum_i w term / sum_i w), a span of positions at a time."""
        ends, kind = np.unique(self._position[self._last], return_inverse=True)
        ending = csr_array((self._scaled[self._last], (np.arange(len(kind)), kind)))
        logs = np.log(self._resamples.sums(ending)) + self._shift[ends, None]
        over = _before(np.vstack([logs, logs[:1]]))  # By how many of `ends` are past.
        totals = np.zeros((len(terms), over.shape[1]))
        for span in self._spans():
            scaled, shift = self._scaled[span.steps], self._shift[span.positions, None]
            running = self._by_step(scaled, span)
            past = np.searchsorted(ends, span.positions.start + np.arange(len(shift)))
            share = np.where(running > 0, 1 / (running + np.exp(over[past] - shift)), 0)
            for total, term in zip(totals, terms, strict=True):
                weighted = self._by_step(scaled * term[span.steps], span)
                total += np.einsum("pd,pd->d", share, weighted)
        return totals

    def _spans(self) -> Iterator[_Span]:
        """A stay has no weight from its first action that the policy would not take,
        so a greedy policy leaves few steps."""
        live = np.flatnonzero(self._scaled)
        number = self._position[live] // SPAN
        parts = np.split(
            live[number.argsort(stable=True)], np.bincount(number).cumsum()
        )
        for start, steps in zip(count(0, SPAN), parts):
            if len(steps):
                place = self._position[steps] - start
                positions = slice(start, start + place.max() + 1)
                yield _Span(positions, steps, place, steps.searchsorted(self._offsets))

    def _by_step(self, terms: PerStep, span: _Span) -> Float[np.ndarray, "place draw"]:
        return self._resamples.sums(csr_array((terms, span.place, span.offsets)))


def _before(logs: np.ndarray) -> np.ndarray:
    """The log of the total over all earlier steps."""
    nothing = np.full_like(logs[:1], -np.inf)
    return np.concatenate([nothing, np.logaddexp.accumulate(logs[:-1], axis=0)])


def _running_log_product(ratio: PerStep, episodes: Episodes) -> PerStep:
    first = episodes.offsets[:-1]

    def within_stays(terms: np.ndarray) -> np.ndarray:
        total = np.cumsum(terms)
        return total - np.repeat(total[first] - terms[first], episodes.lengths)

    zero = ratio == 0
    logs = within_stays(np.log(ratio + zero))
    return np.where(within_stays(zero) > 0, -np.inf, logs)
