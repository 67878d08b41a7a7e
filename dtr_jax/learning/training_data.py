"""What a learner is given: the training and validation stays, never the test split."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dtr_jax.data.episodes import SPLITS, Episodes
from dtr_jax.data.splits import hash_split
from dtr_jax.data.task import Task
from dtr_jax.errors import InputError
from dtr_jax.learning.splitting import split
from dtr_jax.learning.world import World
from dtr_jax.policy.history import History
from dtr_jax.policy.prices import Breaks, Prices
from dtr_jax.policy.rules import Constraints, Rules, refuse_clashes
from dtr_jax.policy.scaler import Scaler, fit_scaler
from dtr_jax.policy.trackers import LastValues, Tracker
from dtr_jax.policy.tracking import rows_of, track

VALIDATION_ROWS = 16_384  # Enough to rank checkpoints; more would only cost time.


@dataclass(frozen=True)
class Problem:
    """All that a policy needs to know of its data."""

    features: tuple[str, ...]
    num_actions: int
    task: Task
    world: World | None = None  # Lent by another run.

    @classmethod
    def of(cls, episodes: Episodes, world: World | None = None) -> "Problem":
        return cls(episodes.features, episodes.num_actions, episodes.task, world)

    def free_prices(self) -> Prices:
        return Prices.free(np.array([rule.limit for rule in self.task.soft_rules], "f"))

    def tracker(self, scaler: Scaler, history: bool) -> Tracker:
        if history:
            return self.history(scaler)
        return LastValues.create(scaler, self.num_actions)

    def history(self, scaler: Scaler) -> History:
        return History.create(LastValues.create(scaler, self.num_actions), self.task)

    def hard_rules(self, scaler: Scaler) -> Rules:
        return Rules(
            LastValues.create(scaler, self.num_actions),
            Constraints.of(self.task, self.features, self.num_actions),
        )


class Transitions(NamedTuple):
    """One entry per decision. Row t leads to row t + 1 where `discount` is not 0."""

    features: Float[Array, "row input"]  # From `LastValues`, or another tracker.
    action: Int[Array, " row"]
    reward: Float[Array, " row"]  # In the scaler's reward unit.
    discount: Float[Array, " row"]  # 0 on a stay's last row.
    allowed: Bool[Array, "row action"]  # By the hard rules.
    breaks: Breaks
    lawful: Bool[Array, " row"]  # The logged action kept the hard rules.
    # False on the last row of a cut-off record, which is only bootstrapped from.
    complete: Bool[Array, " row"]

    def sample(self, key: PRNGKeyArray, size: int) -> Int[Array, " batch"]:
        return split(jax.random.randint(key, (size,), 0, len(self.action)))


@dataclass(frozen=True, eq=False)
class TrainingData:
    train: Episodes
    validation: Episodes
    scaler: Scaler
    world: World | None = None
    _found: dict[Any, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, episodes: Episodes, world: World | None = None) -> "TrainingData":
        train, validation = episodes.in_split("train"), episodes.in_split("validation")
        if train.any() and not validation.any():
            held_out = hash_split(episodes.patient[train]) == SPLITS.index("validation")
            validation[np.flatnonzero(train)[held_out]] = True
            train &= ~validation
        if not (train.any() and validation.any()):
            raise InputError(
                "training needs stays to learn from and stays to validate on; give at "
                "least 3 patients, or mark both kinds in the 'split' column"
            )
        # Ids may follow sites or dates, so the stays are mixed once.
        generator = np.random.default_rng(0)
        train, validation = (
            generator.permutation(np.flatnonzero(mask)) for mask in (train, validation)
        )
        if (episodes.lengths + episodes.terminal)[train].max() < 2:
            raise InputError(
                "every training stay is a single row that was cut off, so nothing "
                "shows what followed; set 'terminal' to 1 for stays that ended"
            )
        rows_before = np.cumsum(lengths := episodes.lengths[validation]) - lengths
        stays = episodes.take(train)
        held_out = episodes.take(validation[rows_before < VALIDATION_ROWS])
        return cls(stays, held_out, fit_scaler(stays), world)

    @property
    def problem(self) -> Problem:
        return Problem.of(self.train, self.world)

    def once(self, find: Callable[[Episodes, Any], Any], config: Hashable) -> Any:
        """`find(self.train, config)`, which stages share and no run stores."""
        if (find, config) not in self._found:
            self._found[find, config] = find(self.train, config)
        return self._found[find, config]

    @cached_property
    def transitions(self) -> tuple[Transitions, Transitions]:
        """Of the training and of the validation stays."""
        return self._transitions(self.train), self._transitions(self.validation)

    def tracked(self, history: bool) -> tuple[Transitions, Transitions]:
        """`transitions`, with the features of `Problem.tracker`."""
        return self._with_history if history else self.transitions

    def head_transitions(self, history: bool) -> tuple[Transitions, Transitions]:
        """`tracked`, unless there is a lent world, whose features then serve."""
        return self._in_world if self.world else self.tracked(history)

    @cached_property
    def _with_history(self) -> tuple[Transitions, Transitions]:
        return self._seen_by(self.problem.tracker(self.scaler, history=True))

    @cached_property
    def _in_world(self) -> tuple[Transitions, Transitions]:
        assert self.world
        return self._seen_by(self.world.tracker)

    def _seen_by(self, tracker: Tracker) -> tuple[Transitions, Transitions]:
        parts = zip(self.transitions, (self.train, self.validation), strict=True)
        train, validation = (
            rows._replace(features=jnp.asarray(track(tracker, rows_of(stays))))
            for rows, stays in parts
        )
        return train, validation

    def _transitions(self, episodes: Episodes) -> Transitions:
        rules, rows = self.problem.hard_rules(self.scaler), rows_of(episodes)
        allowed = np.ones((len(episodes.action), episodes.num_actions), bool)
        breaks = allowed[:, None][:, :0]
        if episodes.task.constraints:
            ruling = track(rules, rows)
            refuse_clashes(ruling, episodes, episodes.task)
            allowed, breaks = ruling.allowed, rules.constraints.soft_breaks(ruling)
        last = episodes.last
        arrays = (
            track(rules.history, rows),
            episodes.action,
            episodes.reward / self.scaler["reward_unit"],
            np.float32(episodes.task.discount) * ~last,
            allowed,
            breaks,
            allowed[np.arange(len(last)), episodes.action],
            ~last | episodes.terminal[episodes.stay],
        )
        return Transitions(*jax.device_put(arrays))
