"""A finished run: its policy, and the advice that it gives."""

from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from dtr_jax.data.episodes import Episodes
from dtr_jax.data.reading import Source, read_for_policy
from dtr_jax.data.task_file import TaskSource, as_task
from dtr_jax.errors import InputError
from dtr_jax.learning.masking import is_masked
from dtr_jax.learning.stage import Method, Results
from dtr_jax.paths import as_path
from dtr_jax.policy.policy import Advice, Policy
from dtr_jax.policy.rules import refuse_clashes
from dtr_jax.policy.tracking import rows_of, track
from dtr_jax.runs.checkpoints import Damaged
from dtr_jax.runs.folder import RunFolder
from dtr_jax.runs.lending import lent_world
from dtr_jax.runs.manifest import FILE, Manifest
from dtr_jax.runs.methods import BUILT_IN, find_method
from dtr_jax.runs.safety import bound_policy


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    manifest: Manifest
    results: Results
    policy: Policy
    fingerprints: np.ndarray  # Of the stays that it trained or validated on.
    path: Path | None
    masked: bool = True  # False if the policy acts without its task's rules.
    # What each stage took, if the call that returned this run trained it.
    seconds: dict[str, float] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Run({self.manifest.method!r}, path={self.path})"

    @classmethod
    def assemble(
        cls,
        method: Method,
        manifest: Manifest,
        results: Results,
        fingerprints: np.ndarray,
        path: Path | None,
    ) -> "Run":
        config = manifest.settings(type(method.presets["default"]))
        problem = manifest.problem(lent_world(manifest, results))
        policy = jax.device_put(bound_policy(method, config, problem, results))
        return cls(manifest, results, policy, fingerprints, path, is_masked(config))

    @property
    def name(self) -> str:
        return str(self.path or self.manifest.method)

    def read(self, data: Source, task: TaskSource, *, decisions_open: bool) -> Episodes:
        """`data` with this run's features, in its order."""
        manifest, own = self.manifest, self.manifest.task
        task = as_task(task)
        episodes = read_for_policy(
            data,
            task=own,
            replacement=task,
            features=manifest.features,
            num_actions=manifest.num_actions,
            decisions_open=decisions_open,
        )
        if (task or decisions_open) and not set(episodes.task.constraints) <= set(
            own.constraints
        ):
            raise InputError(
                "the task has rules that the run lacks; a policy keeps the rules that "
                "it was trained with, so train again with this task"
            )
        if not manifest.timed:  # The policy knows the order of rows, and no hours.
            return replace(episodes, hours=episodes.position.astype(np.float32))
        if not episodes.timed and episodes.lengths.max() > 1:
            raise InputError("the run was trained with times; add the 'time' column")
        return episodes

    def advise(self, episodes: Episodes) -> Advice:
        """The policy's advice for every step of `episodes`, which `read` returned."""
        advice = track(self.policy, rows_of(episodes))
        refuse_clashes(advice.ruling, episodes, self.manifest.task)
        return advice

    def predict(self, table: Source, task: TaskSource = None) -> pd.DataFrame:
        """Advice per row of `table`, in its order; per decision if rows are merged."""
        episodes = self.read(table, task, decisions_open=True)
        (probabilities, _, ruling), own = self.advise(episodes), self.manifest.task
        action = probabilities.argmax(axis=1)
        columns = {
            "episode_id": episodes.ids[episodes.stay],
            "time": episodes.time,
            "action": action,
            **{f"p_{index}": column for index, column in enumerate(probabilities.T)},
            **{name: doses[action] for name, doses in own.doses().items()},
        }
        if own.constraints:
            names = np.array([rule.name for rule in own.constraints])
            every = np.ones((len(action), len(names)), bool)
            unchecked = ruling.unchecked if self.masked else every
            kinds, kind = np.unique(unchecked, axis=0, return_inverse=True)
            lists = np.array(["; ".join(names[row]) for row in kinds])
            columns["unchecked_rules"] = lists[kind.ravel()]
        order = np.argsort(episodes.row)
        same_rows = isinstance(table, pd.DataFrame) and not episodes.merged
        index = table.index if same_rows else None
        return pd.DataFrame(
            {name: column[order] for name, column in columns.items()},
            index=None if index is None else index[episodes.row[order]],
        )


def load(run: "str | PathLike[str] | Run", method: str | None = None) -> Run:
    """Open a finished run. One made by a user's own method needs `method` named."""
    if isinstance(run, Run):
        return run
    folder = RunFolder(as_path(run))
    manifest = Manifest.read(folder.path)
    if manifest.method in BUILT_IN:
        method = manifest.method
    elif method is None:
        raise InputError(
            f"{run} was trained by the method '{manifest.method}'. A run never imports "
            "code by itself; if you trust that module, name it with --method"
        )
    # Its package may differ. Another method could read the weights, and advise wrongly.
    elif str(method).rpartition(".")[2] != manifest.method.rpartition(".")[2]:
        raise InputError(
            f"{run} was trained by '{manifest.method}', not '{method}'; if you have "
            f'renamed it since, change "method" in {folder.path / FILE}'
        )
    if manifest.steps not in folder.checkpoints.steps():
        raise InputError(
            f"{run} is not finished; repeat its train command to resume it"
        )
    try:
        checkpoint = folder.checkpoints.restore(manifest.steps)
    except Damaged as error:
        raise InputError(
            f"{error}; restore it from a copy, or repeat the run's train command to "
            "make it again"
        ) from error
    results = checkpoint.results
    # With one feature, the scaler would broadcast, and the advice be silently wrong.
    if len(manifest.features) != len(results["scaler"]["mean"]):
        raise InputError(
            f"{folder.path / FILE} lists other features than the checkpoint has; "
            "restore the run from a copy"
        )
    fingerprints = folder.fingerprints()
    return Run.assemble(
        find_method(method), manifest, results, fingerprints, folder.path
    )
