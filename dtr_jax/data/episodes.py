"""Ragged stays on the host: flat arrays of steps, plus the offset of each stay."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from dtr_jax.data.task import Task
from dtr_jax.errors import InputError, unknown

SPLITS = ("train", "validation", "test")
MAX_STAY = 100_000  # Decisions: one a minute for 69 days.
NO_ACTION = -1  # A decision still to be made, or the one before a stay's first row.

_PER_STEP = (
    "values",
    "measured",
    "hours",
    "action",
    "reward",
    "behavior_prob",
    "time",
    "row",
)
PER_STAY = ("ids", "patient", "terminal", "split", "outcome")


class Removal(NamedTuple):
    """A line of an extraction's flow table."""

    unit: str  # `stays`, or `values` for impossible ones.
    rule: str
    removed: int
    left: int


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Episodes:
    """Stay `i` is the steps `offsets[i]:offsets[i + 1]`, in order of time.

    A step's features come before its action, and its reward after.
    """

    values: Float[np.ndarray, "step feature"]  # float32; 0 where not measured.
    measured: Bool[np.ndarray, "step feature"]
    hours: Float[np.ndarray, " step"]  # float32; since the stay's first row.
    action: Int[np.ndarray, " step"]  # int32.
    reward: Float[np.ndarray, " step"]  # float32.
    behavior_prob: Float[np.ndarray, " step"] | None
    time: Shaped[np.ndarray, " step"]  # The table's `time`, for `predict` to echo.
    row: Int[np.ndarray, " step"]  # Position among the table's rows, from 0.
    # float32, NaN for a blank. Raw doses, and the columns under the task's `carry`.
    carried: dict[str, Float[np.ndarray, " step"]] = field(default_factory=dict)

    offsets: Int[np.ndarray, " boundary"]
    ids: Shaped[np.ndarray, " stay"]  # Text, as written.
    patient: Shaped[np.ndarray, " stay"]  # Text; the stay's id where none is given.
    terminal: Bool[np.ndarray, " stay"]  # False where the record was cut off.
    split: Int[np.ndarray, " stay"]  # Index into SPLITS.
    outcome: Float[np.ndarray, " stay"] | None

    features: tuple[str, ...]
    num_actions: int
    task: Task
    timed: bool = True  # False if the table had no times, so that rows count as hours.
    merged: bool = False  # True if the steps are not the rows of a table just read.
    flow: tuple[Removal, ...] = ()
    source: Path | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return (
            f"Episodes({len(self)} stays, {len(self.action)} steps, "
            f"{len(self.features)} features, {self.num_actions} actions)"
        )

    @property
    def lengths(self) -> Int[np.ndarray, " stay"]:
        return np.diff(self.offsets)

    @property
    def stay(self) -> Int[np.ndarray, " step"]:
        """The stay that each step belongs to."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def position(self) -> Int[np.ndarray, " step"]:
        """Each step's number within its stay, from 0."""
        return np.arange(len(self.action)) - self.offsets[self.stay]

    @property
    def last(self) -> Bool[np.ndarray, " step"]:
        """Whether each step is the final one of its stay."""
        return np.roll(self.position == 0, -1)

    @property
    def returns(self) -> Float[np.ndarray, " stay"]:
        """Each stay's discounted sum of rewards, in float64."""
        return np.bincount(self.stay, self.reward * self.task.discount**self.position)

    def column(self, name: str) -> Float[np.ndarray, " step"]:
        """A feature or a carried quantity, with NaN where it was not measured."""
        if name in self.carried:
            return self.carried[name]
        if name not in self.features:
            raise unknown("column", name, [*self.features, *self.carried])
        index = self.features.index(name)
        return np.where(self.measured[:, index], self.values[:, index], np.nan)

    def take(self, stays: np.ndarray) -> "Episodes":
        """The stays at these indices, in that order, or under this mask."""
        lengths = self.lengths[stays]
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        shift = np.repeat(self.offsets[:-1][stays] - offsets[:-1], lengths)
        steps = np.arange(offsets[-1]) + shift
        columns = {
            name: column[index]
            for names, index in ((_PER_STEP, steps), (PER_STAY, stays))
            for name in names
            if (column := getattr(self, name)) is not None
        }
        carried = {name: column[steps] for name, column in self.carried.items()}
        return dataclasses.replace(self, offsets=offsets, carried=carried, **columns)

    def in_split(self, name: str) -> Bool[np.ndarray, " stay"]:
        """Which stays lie in `train`, `validation`, `test` or `all`."""
        if name == "all":
            return np.ones(len(self), bool)
        if name not in SPLITS:
            raise InputError(f"unknown split '{name}'; use {', '.join(SPLITS)} or all")
        return self.split == SPLITS.index(name)


def refuse_long_stays(ids: np.ndarray, offsets: Int[np.ndarray, " boundary"]) -> None:
    lengths = np.diff(offsets)
    if lengths.max() > MAX_STAY:
        raise InputError(
            f"stay '{ids[lengths.argmax()]}' has {lengths.max():,} decisions, and the "
            f"limit is {MAX_STAY:,}; check its id and times, or decide less often"
        )
