"""Brings policies and their stays together, for `evaluate` and `report`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from rich.console import Console

from dtr_jax.data.digest import digest
from dtr_jax.data.episodes import Episodes
from dtr_jax.data.reading import Source, read
from dtr_jax.data.task_file import TaskSource
from dtr_jax.errors import InputError
from dtr_jax.ope.estimators import PerStep
from dtr_jax.ope.evaluation import Evidence, scored_stays
from dtr_jax.ope.intervals import Interval
from dtr_jax.ope.outcomes import measured_outcome, usual_outcomes
from dtr_jax.ope.probabilities import ProbabilitySource, read_probabilities
from dtr_jax.ope.results import Evaluation
from dtr_jax.policy.conduct import Chances, certain
from dtr_jax.runs.run import Run
from dtr_jax.runs.scoring import Scored, score_run
from dtr_jax.sims.catalogue import clinic_behind
from dtr_jax.sims.rollouts import Seated, true_returns

ASSUMES_UNSEEN = " The policy is taken to have been made without these stays."


@dataclass(frozen=True, eq=False)
class Scorer:
    """Policies that meet the same stays share the work on them."""

    data: Source | None
    task: TaskSource
    split: str
    outcomes: Sequence[str]
    bands: Sequence[float]
    log: Console
    _found: dict[str, Evidence] = field(default_factory=dict)

    def episodes_of(self, run: Run) -> Episodes:
        whole = _training_data(run) if self.data is None else self.data
        return run.read(whole, self.task, decisions_open=False)

    def of_run(self, run: Run) -> Scored:
        episodes = self.episodes_of(run)
        self.log.print(f"evaluating {run.name}")
        evidence = self._evidence(episodes)
        scored = _with_truth(run, episodes, evidence)
        if run.policy.greedy:
            return scored
        greedy = replace(run, policy=run.policy.replace(greedy=True))
        followed = replace(
            _with_truth(greedy, episodes, evidence).evaluation,
            policy=f"{run.name}, most probable action",
        )
        evaluation = replace(scored.evaluation, most_probable=followed)
        return replace(scored, evaluation=evaluation)

    def of_table(self, name: str, table: ProbabilitySource) -> Scored:
        episodes = self._given
        stays = episodes.take(scored_stays(episodes, self.split))
        chances = read_probabilities(table, stays)
        self.log.print(f"evaluating {name}")
        episodes = replace(episodes, num_actions=chances.shape[1])
        evidence = self._evidence(episodes)

        def judge(name: str, chances: Chances) -> Evaluation:
            found = evidence.evaluate(name, chances)
            return replace(found, assumption=found.assumption + ASSUMES_UNSEEN)

        evaluation = judge(name, chances)
        if (chances.max(axis=1) < 1).any():
            greedy = certain(chances.argmax(axis=1), chances.shape[1])
            followed = judge(f"{name}, most probable action", greedy)
            evaluation = replace(evaluation, most_probable=followed)
        return Scored(evaluation, evidence, chances)

    @cached_property
    def _given(self) -> Episodes:
        if self.data is None:
            raise InputError("probabilities need the data that they are for (--data)")
        return read(self.data, self.task)

    def _evidence(self, episodes: Episodes) -> Evidence:
        if (key := digest(episodes)) not in self._found:
            outcomes = outcomes_of(episodes, self.outcomes)
            self._found[key] = Evidence.of(episodes, self.split, outcomes, self.bands)
        return self._found[key]


def outcomes_of(episodes: Episodes, further: Sequence[str]) -> dict[str, PerStep]:
    usual = usual_outcomes(episodes)
    return usual | {
        name: measured_outcome(episodes, name) for name in further if name not in usual
    }


def _with_truth(run: Run, episodes: Episodes, evidence: Evidence) -> Scored:
    scored = score_run(run, evidence)
    clinic = clinic_behind(episodes.task, episodes.features, episodes.num_actions)
    if clinic is None:
        return scored
    actor = Seated.at(clinic, run.policy, episodes.features)
    truth = Interval.of_mean(true_returns(clinic, actor))
    return replace(scored, evaluation=replace(scored.evaluation, true_value=truth))


def _training_data(run: Run) -> Episodes:
    path = run.manifest.data_path
    if path is None or not Path(path).exists():
        where = f"is no longer at {path}" if path else "did not come from a file"
        raise InputError(f"the data of {run.name} {where}; pass the data (--data)")
    episodes = read(path, run.manifest.task)
    if digest(episodes) != run.manifest.data_hash:
        raise InputError(
            f"{path} is not what {run.name} was trained on; to evaluate on it as it "
            "is now, pass it (--data)"
        )
    return episodes
