"""The `dtr` command. Each verb calls the function of the same name in `dtr_jax`."""

import dataclasses
import json
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import dtr_jax as dtr
from dtr_jax.backend import first_device, name_the_extra
from dtr_jax.cli.compiler import set_up_compiler
from dtr_jax.errors import InputError

app = typer.Typer(
    help="Learn dynamic treatment regimes from patient records, and evaluate them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Preset = Annotated[str, Option(help="quick, default, paper; see dtr methods.")]
Seed = Annotated[int, Option(help="The same seed gives the same result.")]
Episodes = Annotated[int, Option(help="How many stays to simulate.")]
Task = Annotated[Path | None, Option(help="A task.toml for the data.")]
Runs = Annotated[list[Path], Argument(metavar="RUN...", help="Run folders.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
OwnMethod = Annotated[
    str | None, Option(help="module:attribute, to open a run of your own method.")
]


@app.command()
def demo(
    out: Annotated[Path, Option(help="For the data, runs and report.")] = Path(
        "dtr-demo"
    ),
    preset: Preset = "quick",
    episodes: Episodes = 21_233,
) -> None:
    """Train both methods on simulated sepsis; show estimated and true values."""
    from dtr_jax.cli.printing import compare

    evaluations = dtr.demo(out, preset=preset, episodes=episodes)
    stays = evaluations[0].episodes
    print(f"\nTrue survival, and estimates of it from {stays:,} test stays")
    print(compare(evaluations))
    print("A verdict of unknown means that the logs alone cannot show a difference.")
    print(f"The report is at {out / 'report.html'}")


@app.command()
def simulate(
    sim: Annotated[str, Argument(help="icu-sepsis, icu-sepsis-sparse or t2d.")],
    out: Annotated[Path, Option(help="The dataset folder to create.")],
    episodes: Annotated[
        int | None, Option(help="How many stays: 21,233 for sepsis, 10,000 for t2d.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Write logged stays from a simulator."""
    data = dtr.simulate(sim, out, episodes=episodes, seed=seed)
    print(f"{out}: {len(data):,} stays, {len(data.action):,} decisions")


@app.command()
def extract(
    cohort: Annotated[
        str, Argument(help="mimic-iv-sepsis, eicu-ventilation, meds or table.")
    ],
    source: Annotated[Path, Argument(help="The download's folder, or a file.")],
    out: Annotated[Path, Option(help="The dataset folder to create.")],
    recipe: Annotated[
        str | None,
        Option(
            "--recipe",
            "--task",
            help="meddreamer or metro for sepsis; a TOML file for meds or table.",
        ),
    ] = None,
    split: Annotated[
        str | None, Option(help="hash, in place of a split by year or MEDS's own.")
    ] = None,
) -> None:
    """Make a dataset from raw records, and show which stays each rule removed."""
    from dtr_jax.cli.records import describe_flow

    data = dtr.extract(cohort, source, out, recipe=recipe, split=split)
    if data.flow:
        print(describe_flow(line._asdict() for line in data.flow), end="\n\n")
    print(f"{out}: {len(data):,} stays, {len(data.action):,} decisions")


@app.command()
def inspect(
    data: Annotated[Path, Argument(help="A table or a dataset folder.")],
    as_json: AsJson = False,
    task: Task = None,
    write_task: Annotated[
        Path | None, Option(help="A new file for a starting task, guessed from names.")
    ] = None,
) -> None:
    """Show what was read: stays, missing values, action coverage and leaks."""
    from dtr_jax.cli.records import describe_data

    found = dtr.inspect(data, task=task, write_task=write_task)
    if as_json:
        print(json.dumps(found and dataclasses.asdict(found), indent=2))
    elif found:
        print(describe_data(found))
    if write_task:
        todo = "check its guesses" if found else "complete it by its comments"
        print(f"wrote {write_task}; {todo}, then pass it as --task", file=sys.stderr)


@app.command()
def methods(
    name: Annotated[str | None, Argument(help="Print this one's settings.")] = None,
    preset: Preset = "default",
) -> None:
    """List the methods and their presets, or print one preset as TOML."""
    from dtr_jax.cli.catalogue import describe_methods

    print(describe_methods(dtr.methods(name, preset=preset), name), end="")


@app.command()
def train(
    method: Annotated[str, Argument(help="See dtr methods; or module:attribute.")],
    data: Annotated[Path, Argument(help="A table or a dataset folder.")],
    out: Annotated[Path, Option(help="The run folder to create or resume.")],
    preset: Preset = "default",
    seed: Seed = 0,
    config: Annotated[Path | None, Option(help="A TOML file of settings.")] = None,
    set: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Change one setting.")
    ] = None,
    task: Task = None,
    reuse: Annotated[
        Path | None, Option(metavar="RUN", help="Copy the stages that it shares.")
    ] = None,
    tensorboard: Annotated[
        bool, Option("--tensorboard", help="Also write TensorBoard events.")
    ] = False,
    profile: Annotated[
        bool, Option("--profile", help="Write a JAX trace of each stage.")
    ] = False,
    devices: Annotated[int, Option(help="How many devices divide each step.")] = 1,
    coordinator: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Where process 0 listens.")
    ] = None,
    processes: Annotated[int, Option(help="How many train this run together.")] = 1,
    process_id: Annotated[int, Option(help="Which of them this is, from 0.")] = 0,
) -> None:
    """Learn a policy. The same command resumes an interrupted run."""
    run = dtr.train(
        method,
        data,
        out,
        preset=preset,
        seed=seed,
        config=config,
        set=set or (),
        task=task,
        reuse=reuse,
        tensorboard=tensorboard,
        profile=profile,
        devices=devices,
        coordinator=coordinator,
        processes=processes,
        process_id=process_id,
    )
    print(f"{out}: {method}, trained on {len(run.manifest.features)} features")


Policies = Annotated[
    list[Path] | None, Argument(metavar="[RUN]...", help="Run folders.")
]
Probabilities = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="A policy from elsewhere, in the format of predict."),
]
ScoredData = Annotated[Path | None, Option(help="By default, each run's own.")]
Split = Annotated[str, Option(help="test, validation, train or all.")]
Outcomes = Annotated[
    list[str] | None,
    Option(
        metavar="COLUMN", help="A further outcome; also change:COLUMN, total:COLUMN."
    ),
]
Bands = Annotated[
    list[float] | None, Option(metavar="EDGE", help="Where a band of severity starts.")
]


@app.command()
def evaluate(
    runs: Policies = None,
    probabilities: Probabilities = None,
    data: ScoredData = None,
    split: Split = "test",
    outcome: Outcomes = None,
    band: Bands = None,
    as_json: AsJson = False,
    task: Task = None,
    method: OwnMethod = None,
) -> None:
    """Estimate each policy's value, and say whether it beats the logged care."""
    from dtr_jax.cli.printing import describe

    evaluations = dtr.evaluate(
        runs or [],
        data,
        probabilities=probabilities or [],
        split=split,
        outcome=outcome or [],
        band=band or [],
        task=task,
        method=method,
    )
    if as_json:
        print(json.dumps([dataclasses.asdict(one) for one in evaluations], indent=2))
    else:
        print(describe(evaluations))


@app.command()
def report(
    out: Annotated[Path, Option(help="The .html file to write.")],
    runs: Policies = None,
    probabilities: Probabilities = None,
    data: ScoredData = None,
    split: Split = "test",
    outcome: Outcomes = None,
    band: Bands = None,
    figures: Annotated[
        Path | None, Option(help="A folder for every figure as PNG, PDF and CSV.")
    ] = None,
    stay: Annotated[
        list[str] | None, Option(metavar="ID", help="Show this one patient's stay.")
    ] = None,
    task: Task = None,
    method: OwnMethod = None,
) -> None:
    """Write one HTML page with the verdict, the estimates and the figures."""
    dtr.report(
        runs or [],
        out,
        data=data,
        probabilities=probabilities or [],
        split=split,
        outcome=outcome or [],
        band=band or [],
        figures=figures,
        stay=stay or [],
        task=task,
        method=method,
    )
    print(out)


@app.command()
def trial(
    runs: Runs,
    episodes: Episodes = 20_000,
    as_json: AsJson = False,
    method: OwnMethod = None,
) -> None:
    """Play each policy in its simulator; show clinical and safety metrics."""
    from dtr_jax.cli.printing import report

    result = dtr.trial([*runs], episodes=episodes, method=method)
    print(
        json.dumps(dataclasses.asdict(result), indent=2) if as_json else report(result)
    )


@app.command()
def predict(
    run: Annotated[Path, Argument(help="A run folder.")],
    table: Annotated[Path, Argument(help="Stays; each last action may be blank.")],
    out: Annotated[Path, Option(help="A .csv, .tsv, .xlsx or .parquet file.")],
    task: Task = None,
    method: OwnMethod = None,
) -> None:
    """Write a policy's advice for every decision in a table."""
    advice = dtr.predict(run, table, out, task=task, method=method)
    print(f"{out}: advice for {len(advice):,} rows")


@app.command()
def study(
    file: Annotated[Path, Argument(metavar="STUDY.toml", help="The study file.")],
    out: Annotated[Path, Option(help="The folder to create or resume.")],
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Do part I of N, counted from 1.")
    ] = None,
    train: Annotated[
        bool, Option(help="--no-train checks the file and tabulates what is finished.")
    ] = True,
) -> None:
    """Train and compare methods x presets x seeds x datasets. It resumes."""
    from dtr_jax.cli.printing import describe_study

    found = dtr.study(file, out, shard=shard, train=train)
    print(describe_study(found))
    if found.failures:
        lines = "".join(f"\n  {failure}" for failure in found.failures)
        sys.exit(f"dtr: these failed, and the same command tries them again:{lines}")


@app.command()
def export(
    run: Annotated[Path, Argument(help="A run folder.")],
    out: Annotated[Path, Option(help="The file to write, such as policy.jax.")],
    method: OwnMethod = None,
) -> None:
    """Write a policy with jax.export, to run on CPU or CUDA without dtr-jax."""
    exported = dtr.export(run, out, method=method)
    print(f"{out}: a policy for {' and '.join(exported.platforms)}")


def _on_unraisable(event: Any) -> None:
    # Ctrl-C that lands in JAX's garbage-collection hook would be ignored.
    if event.exc_type is KeyboardInterrupt:
        os._exit(130)
    sys.__unraisablehook__(event)


def execute(arguments: Sequence[str]) -> None:
    """Run one command, and exit. A user's mistake gets one line."""
    try:
        try:
            app(arguments, prog_name="dtr")
        except (RuntimeError, AssertionError):
            first_device()  # JAX starts its device wherever the first array is made.
            raise
    except (InputError, OSError) as error:
        sys.exit(f"dtr: {error}")


def main() -> None:
    set_up_compiler()
    sys.unraisablehook = _on_unraisable
    # After a damaged checkpoint, Orbax's abandoned reads would each log a traceback.
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    logging.getLogger("jax._src.xla_bridge").addFilter(name_the_extra)
    # As `python` does, so that `module:attribute` finds a file in this folder; last,
    # so that no file here can stand in for a library.
    sys.path.append("")
    execute(sys.argv[1:])
