"""A study's data: read or simulated, split into folds, and checked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Int

from dtr_jax.api.scoring import outcomes_of
from dtr_jax.api.simulation import simulate
from dtr_jax.data.digest import digest
from dtr_jax.data.episodes import SPLITS, Episodes
from dtr_jax.data.extremes import check_rewards
from dtr_jax.data.leaks import refuse_leaks
from dtr_jax.data.reading import read
from dtr_jax.data.splits import hash_split, stable_hash
from dtr_jax.errors import InputError
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.ope.subgroups import severity_groups
from dtr_jax.paths import as_path
from dtr_jax.policy.conduct import rule_on
from dtr_jax.policy.rules import refuse_clashes
from dtr_jax.reports.contents import FEWEST
from dtr_jax.studies.file import Dataset

FEWEST_PATIENTS = 6  # Each half must be able to train and validate.


@dataclass(frozen=True, eq=False)
class Log:
    """One set of stays. A dataset has one, or one for each seed."""

    name: str  # The dataset's.
    dataset: Dataset
    seeds: Sequence[int]
    load: Callable[[], Episodes]  # A simulator's are made again, to save memory.
    digests: Sequence[str]  # Of each fold.
    scored: int  # How many stays.
    simulation: str | None  # What was simulated, as a folder's name.

    @property
    def identities(self) -> Sequence[str]:
        """Of each fold. A simulation's last digits, and so its digests, differ from
        machine to machine, and the shards of a study must agree."""
        if self.simulation is None:
            return self.digests
        count = len(self.digests)
        return [f"{self.simulation} {fold}/{count}" for fold in range(count)]


def logs_of(
    name: str, dataset: Dataset, seeds: Sequence[int], home: Path
) -> Iterator[Log]:
    """Refuses whatever `train` or `evaluate` would refuse in the data."""
    suffix = "-withheld" if dataset.withhold_probabilities else ""
    for shared in [[seed] for seed in seeds] if dataset.fresh else [seeds]:
        seed = shared[0] if dataset.log_seed is None else dataset.log_seed
        load = partial(_episodes, dataset, seed, home)
        episodes = load()
        folds = folds_of(episodes, dataset.folds)
        _check(episodes, folds, dataset)
        yield Log(
            name,
            dataset,
            shared,
            load if dataset.simulator else partial(read, episodes),
            list(map(digest, folds)),
            sum(int(fold.in_split("test").sum()) for fold in folds),
            dataset.simulator and f"{dataset.simulator}-{len(episodes)}-{seed}{suffix}",
        )


def folds_of(episodes: Episodes, count: int | None) -> list[Episodes]:
    """The same stays, split anew so that each is a test stay in exactly one.

    Of the other patients, a fifth validate. With no `count`, the data's own split.
    """
    if count is None:
        return [episodes]
    rank = _patient_ranks(episodes)
    if (patients := rank.max() + 1) < max(count, FEWEST_PATIENTS):
        raise InputError(
            f"{count} folds need {max(count, FEWEST_PATIENTS)} patients, and there are "
            f"{patients}; use fewer folds or more data"
        )
    folds = []
    for number in range(count):
        split = np.full(len(episodes), SPLITS.index("test"), np.int32)
        others = rank % count != number
        held_out = hash_split(episodes.patient[others])
        split[others] = held_out.clip(max=SPLITS.index("validation"))
        folds.append(replace(episodes, split=split, source=None))
    return folds


def _patient_ranks(episodes: Episodes) -> Int[np.ndarray, " stay"]:
    hashes = [stable_hash(f"fold {name}".encode()) for name in episodes.patient]
    return np.unique(np.array(hashes, np.uint64), return_inverse=True)[1]


def _episodes(dataset: Dataset, seed: int, home: Path) -> Episodes:
    if dataset.path is None:
        episodes = simulate(
            str(dataset.simulator), episodes=dataset.episodes, seed=seed
        )
    else:
        task = None if dataset.task is None else home / as_path(dataset.task)
        episodes = read(home / as_path(dataset.path), task)
    if dataset.withhold_probabilities and episodes.behavior_prob is not None:
        return replace(episodes, behavior_prob=None, source=None)
    return episodes


def _check(episodes: Episodes, folds: Sequence[Episodes], dataset: Dataset) -> None:
    refuse_leaks(episodes)
    list(check_rewards(episodes))
    outcomes_of(episodes, dataset.outcome)
    severity_groups(episodes, dataset.band)
    if episodes.task.constraints:
        refuse_clashes(rule_on(episodes, episodes.task), episodes, episodes.task)
    if episodes.behavior_prob is None and len(set(episodes.patient)) < FEWEST_PATIENTS:
        raise InputError(
            f"estimating the logged probabilities needs {FEWEST_PATIENTS} patients; "
            "give more stays, or a 'behavior_prob' column"
        )
    scored = {x for fold in folds for x in fold.patient[fold.in_split("test")]}
    if len(scored) < FEWEST:
        raise InputError(
            f"the test split has {len(scored)} patients, and a score needs {FEWEST}; "
            "set folds = 5 to score every stay"
        )
    for fold in folds:
        TrainingData.of(fold)
