"""Bootstrap intervals over whole patients."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.sparse import csr_array

RESAMPLES = 1000
BLOCK = 100  # Resamples held at once.
TILE = 512  # Patients summed at once, which keeps their terms in cache.
DENSE_SHARE = 1 / 16  # Above this share of non-zeros, a dense product is the faster.

Draws = Float[np.ndarray, " draw"]  # On the data, then on each resample.


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of_draws(cls, draws: Draws) -> "Interval | None":
        """None if it is undefined on the data. Resamples where it is are left out."""
        if not np.isfinite(draws[0]):
            return None
        low, high = np.percentile(draws[np.isfinite(draws)], [2.5, 97.5])
        return cls(float(draws[0]), float(low), float(high))

    @classmethod
    def of_mean(cls, samples: Float[np.ndarray, " sample"]) -> "Interval":
        """The normal interval for the mean of many independent samples."""
        mean = float(samples.mean())
        margin = float(1.96 * samples.std() / np.sqrt(len(samples)))
        return cls(mean, mean - margin, mean + margin)


class Resamples:
    """Sums over the stays, on the data and on 1,000 resamples of its patients.

    Drawing patients costs more than summing over them. So the patients sit round a
    circle in random order, one block of counts is drawn, and it is turned by a tenth
    for each further block. Every turn is again a multinomial draw, and its sums are
    uncorrelated with the others'.
    """

    def __init__(self, patient: np.ndarray) -> None:
        index, names = pd.factorize(patient)
        size, generator = len(names), np.random.default_rng(0)
        seats = generator.permutation(size)[index], np.arange(len(index))
        self._pool = csr_array((np.ones(len(index)), seats))
        self._turns = np.arange(RESAMPLES // BLOCK) * size // (RESAMPLES // BLOCK)
        self._counts = np.empty((size, BLOCK))
        self._counts.T[:] = [
            np.bincount(generator.integers(size, size=size), minlength=size)
            for _ in range(BLOCK)
        ]

    def sums(
        self, terms: Float[np.ndarray, "stay term"] | csr_array
    ) -> Float[np.ndarray, "term draw"]:
        if isinstance(terms, np.ndarray):
            return self._sums(self._pool @ terms)
        stays, count = terms.shape
        dense = np.bincount(terms.indices, minlength=count) > DENSE_SHARE * stays
        if dense.all():
            return self.sums(terms.toarray())
        sums = np.empty((count, RESAMPLES + 1))
        if dense.any():
            sums[dense] = self.sums(terms[:, dense].toarray())
        sums[~dense] = self._sparse_sums(self._pool @ terms[:, ~dense])
        return sums

    def _sums(self, pooled: np.ndarray) -> Float[np.ndarray, "term draw"]:
        """Each tile of counts meets the patients of every turn in one product."""
        seats = np.arange(len(pooled))[:, None] - self._turns
        sums = np.zeros((len(self._turns) * pooled.shape[1], BLOCK))
        for start in range(0, len(pooled), TILE):
            turned = pooled.take(seats[start : start + TILE], axis=0)
            sums += turned.reshape(len(turned), -1).T @ self._counts[start:][:TILE]
        return np.column_stack([pooled.sum(axis=0), *np.split(sums, len(self._turns))])

    def _sparse_sums(self, pooled: csr_array) -> Float[np.ndarray, "term draw"]:
        """One product, with a row for each term at each turn of the circle."""
        by_term, size = pooled.T.tocsr(), len(self._counts)
        seats = (by_term.indices + self._turns[:, None]) % size
        lengths = np.tile(np.diff(by_term.indptr), len(seats))
        parts = (
            np.tile(by_term.data, len(seats)),
            seats.ravel(),
            np.r_[0, lengths.cumsum()],
        )
        blocks = csr_array(parts, shape=(len(lengths), size)) @ self._counts
        return np.column_stack([by_term.sum(axis=1), *np.split(blocks, len(seats))])
