"""`trial`: play policies in their simulator, and report clinical and safety metrics."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from dtr_jax.api.console import console
from dtr_jax.api.evaluation import RunSource, open_runs
from dtr_jax.api.simulation import check_episodes
from dtr_jax.data.task import Task
from dtr_jax.errors import InputError
from dtr_jax.ope.intervals import Interval
from dtr_jax.policy.conduct import SoftRule, broken_shares, intensity_change, rule_on
from dtr_jax.policy.rules import refuse_clashes
from dtr_jax.runs.run import Run
from dtr_jax.sims.catalogue import clinic_behind
from dtr_jax.sims.metrics import Glycaemia, composite_scores
from dtr_jax.sims.rollouts import TRUE_EPISODES, Actor, Played, Seated, play
from dtr_jax.sims.simulator import Clinic
from dtr_jax.sims.trivial import trivial_policies

FEWEST_EPISODES = 30  # With fewer, a normal interval for the mean would mislead.


@dataclass(frozen=True, kw_only=True)
class Arm:
    """How one policy fared. The last two are for t2d alone."""

    policy: str
    true_value: Interval
    contraindicated: float  # The share of decisions that break a hard rule.
    soft_rules: list[SoftRule]
    volatility: float  # As a multiple of the clinician's.
    glycaemia: Glycaemia | None
    composite: float | None = None  # Min-max normalised across this trial's arms.


@dataclass(frozen=True, kw_only=True)
class Trial:
    simulator: str
    episodes: int
    arms: list[Arm]  # The clinician, the three trivial policies, then the runs.


def trial(
    runs: RunSource | Sequence[RunSource],
    *,
    episodes: int = TRUE_EPISODES,
    method: str | None = None,
    progress: bool = True,
) -> Trial:
    """Play each run, the clinician and the trivial policies on the same patients.

    A run is held to the rules of its own task, and the others to those of every run.
    """
    episodes = check_episodes(episodes, FEWEST_EPISODES)
    opened = open_runs(runs, method)
    clinic = _shared_clinic(opened)
    tasks = [run.manifest.task for run in opened]
    rules = dict.fromkeys(rule for task in tasks for rule in task.constraints)
    every_rule = dataclasses.replace(tasks[0], constraints=tuple(rules))

    log = console(progress)
    log.print("playing the clinician and the trivial policies")
    references = {"clinician": None, **trivial_policies(clinic)}
    arms = [
        _arm(name, clinic, actor, every_rule, episodes)
        for name, actor in references.items()
    ]
    for run, task in zip(opened, tasks, strict=True):
        log.print(f"playing {run.name}")
        actor = Seated.at(clinic, run.policy, run.manifest.features)
        arms.append(_arm(run.name, clinic, actor, task, episodes))
    name = str(clinic.task.simulator)
    return Trial(simulator=name, episodes=episodes, arms=_compared(arms))


def _shared_clinic(runs: list[Run]) -> Clinic:
    if not runs:
        raise InputError("there is no run to play; give one or more")
    clinics, first = [_clinic_of(run) for run in runs], runs[0].manifest.task
    for run in runs[1:]:
        task = run.manifest.task
        same_doses = [*task.treatments.items()] == [*first.treatments.items()]
        if task.simulator != first.simulator or not same_doses:
            raise InputError(
                f"{runs[0].name} and {run.name} differ in their simulator or "
                "treatments; give each its own trial"
            )
    return clinics[0]


def _clinic_of(run: Run) -> Clinic:
    manifest, name = run.manifest, run.manifest.task.simulator
    clinic = clinic_behind(manifest.task, manifest.features, manifest.num_actions)
    if clinic is None:
        reason = (
            "its data came from no simulator"
            if name is None
            else f"its discount, actions or features are not those of {name}"
        )
        raise InputError(
            f"{run.name} cannot be played, since {reason}; use evaluate to estimate "
            "its value from records"
        )
    return clinic


def _arm(name: str, clinic: Clinic, actor: Actor, task: Task, episodes: int) -> Arm:
    return arm_of(name, actor, play(clinic, actor, episodes), task)


def arm_of(name: str, actor: Actor, played: Played, task: Task) -> Arm:
    """Its volatility is still in units of intensity."""
    ruling = rule_on(played.episodes, task)
    if isinstance(actor, Seated):
        refuse_clashes(ruling, played.episodes, task)
    contraindicated, soft_rules = broken_shares(ruling, played.episodes, task)
    return Arm(
        policy=name,
        true_value=Interval.of_mean(played.returns),
        contraindicated=contraindicated,
        soft_rules=soft_rules,
        volatility=intensity_change(played.episodes),
        glycaemia=Glycaemia.of(played),
    )


def _compared(arms: list[Arm]) -> list[Arm]:
    """With the figures that depend on the other arms."""
    parts = [arm.glycaemia for arm in arms if arm.glycaemia]
    scores = composite_scores(parts).tolist() if parts else [None] * len(arms)
    usual = arms[0].volatility
    return [
        dataclasses.replace(arm, volatility=arm.volatility / usual, composite=score)
        for arm, score in zip(arms, scores, strict=True)
    ]
