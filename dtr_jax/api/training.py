"""`train`: from stays to a run."""

import dataclasses
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from os import PathLike
from typing import Any

import jax

from dtr_jax.api.console import bars, console
from dtr_jax.data.digest import digest, fingerprints_of
from dtr_jax.data.extremes import check_rewards
from dtr_jax.data.leaks import refuse_leaks
from dtr_jax.data.reading import Source, read
from dtr_jax.data.task_file import TaskSource
from dtr_jax.errors import InputError
from dtr_jax.learning.loop import Checkpoint, fit
from dtr_jax.learning.masking import as_bound
from dtr_jax.learning.stage import Results
from dtr_jax.learning.team import Team, join
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.paths import as_path
from dtr_jax.runs.events import require_tensorboard
from dtr_jax.runs.folder import RunFolder
from dtr_jax.runs.lending import LENDER, borrow, lent_world
from dtr_jax.runs.manifest import Environment, Manifest
from dtr_jax.runs.methods import Changes, configure, find_method
from dtr_jax.runs.profiling import Profiler
from dtr_jax.runs.recorder import Recorder
from dtr_jax.runs.resuming import Request, claim
from dtr_jax.runs.reusing import head_start
from dtr_jax.runs.run import Run, load
from dtr_jax.runs.safety import bound_stages, describe_soft_rules
from dtr_jax.settings import check_seed, plain


def train(
    method: str,
    data: Source,
    out: str | PathLike[str] | None = None,
    *,
    preset: str = "default",
    seed: int = 0,
    config: Any = None,
    set: Changes = (),
    task: TaskSource = None,
    reuse: "Run | str | PathLike[str] | None" = None,
    tensorboard: bool = False,
    profile: bool = False,
    devices: int = 1,
    coordinator: str | None = None,
    processes: int = 1,
    process_id: int = 0,
    progress: bool = True,
) -> Run:
    """Train `method` on the training split, and keep the run in the folder `out`.

    The same call resumes an interrupted run, and returns a finished one at once.
    `config` is a TOML file, a mapping or the method's config object; `set` changes
    single keys, as `{"search.generations": 50}` or `["search.generations=50"]`.
    `reuse` is a finished run, whose first stages are copied if they would end alike.
    With `tensorboard`, the metrics are also written to `out` as TensorBoard events.
    With `profile`, a JAX trace of a few steps of each stage goes to `out`/profile.
    `devices` of this process divide each step. Several `processes` do so if each
    makes this call with its own `process_id`, and with an address of process 0 as
    `coordinator`. Only process 0 reads and writes `out`.
    """
    if tensorboard:
        require_tensorboard()
    if out is None and (tensorboard or profile):
        raise InputError("events and traces need a run folder; give out=...")
    learner = find_method(method)
    settings = configure(learner, preset, config, set)
    episodes = read(data, task)
    refuse_leaks(episodes)
    join(coordinator, processes, process_id)
    team = Team.of(devices)
    lender = load(path) if (path := learner.borrows(settings)) else None
    manifest = Manifest(
        method=method,
        config=plain(settings),
        seed=check_seed(seed),
        steps=0,
        features=episodes.features,
        num_actions=episodes.num_actions,
        task=episodes.task,
        timed=episodes.timed,
        data_path=str(episodes.source) if episodes.source else None,
        data_hash=digest(episodes),
        environments=(Environment.current(),),
    )
    given: Results = {}
    if lender:
        manifest, given = borrow(manifest, lender.manifest), {LENDER: lender.results}
    training = TrainingData.of(
        as_bound(settings, episodes), lent_world(manifest, given)
    )
    stages = bound_stages(learner, settings, training.problem)
    manifest = dataclasses.replace(
        manifest,
        steps=sum(stage.steps for stage in stages),
        stages={stage.name: stage.steps for stage in stages if stage.steps},
    )
    fingerprints = fingerprints_of(episodes)

    team.require_same(
        settings=repr((method, manifest.config, manifest.stages, manifest.lender)),
        seed=str(seed),
        data=manifest.data_hash,
        devices=str(devices),
    )

    log = console(progress and team.leads)
    for part in (training.train, training.validation):
        for line in check_rewards(part):
            log.print(line)
    if training.train.task.constraints != episodes.task.constraints:
        log.print(
            "masked is false: this policy learns and acts without the task's rules, "
            "and may break any of them"
        )
    elif episodes.task.constraints:
        # This also refuses clashing rules, before a folder is claimed.
        broken = int((~training.transitions[0].lawful).sum())
        log.print(
            f"{broken} of {len(training.train.action)} training rows break a hard rule"
        )
    at = Checkpoint(0, {"scaler": training.scaler, **given}, [])
    writes = out is not None and team.leads
    folder = RunFolder(as_path(out)) if writes else None
    with ExitStack() as stack:

        def begin() -> list[Any]:
            nonlocal manifest, at
            if folder:
                request = Request(manifest, settings, learner.presets[preset])
                manifest, at = stack.enter_context(
                    claim(folder, request, at, fingerprints, log.print)
                )
                if tensorboard:
                    stack.enter_context(folder.tensorboard())
            if reuse is not None and not at.step:
                at = head_start(reuse, manifest, at, folder, log.print)
            return [manifest.steps, *at]

        steps, *reached = team.ask_leader(begin)
        at = Checkpoint(*reached)
        results, seconds = at.results, {}
        if at.step < steps:
            profiler = None
            if folder and profile:
                profiler = stack.enter_context(Profiler(folder.path / "profile"))
            shown = stack.enter_context(bars(log))
            recorder = Recorder(stages, shown, folder, profiler)
            with team.failing_together(), _memory_errors():
                results = fit(stages, training, manifest.seed, recorder, at, team)
            seconds = recorder.seconds
    home = folder.path if folder else None
    run = Run.assemble(learner, manifest, results, fingerprints, home)
    for line in describe_soft_rules(training.train.task, results, run.policy.greedy):
        log.print(line)
    return dataclasses.replace(run, seconds=seconds)


@contextmanager
def _memory_errors() -> Generator[None]:
    try:
        yield
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        said = str(error).partition("\n")[0]
        if not (isinstance(error, MemoryError) or "out of memory" in said.lower()):
            raise
        raise InputError(
            "training ran out of memory; lower the batch or network sizes, or use "
            f"fewer stays ({said})"
        ) from error
