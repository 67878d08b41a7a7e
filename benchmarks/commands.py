"""Time whole commands, from the shell and from Python, on tables of many shapes.

python -m benchmarks.commands [--shape NAME]... [--method NAME]... [--command NAME]...

From the shell, `cold` starts with an empty compile cache and `cached` repeats it. From
Python, `first` is a new process's call after its imports, and `again` is its second.
Each row is printed as JSON when it is done, and all go to build/commands.json.
"""

import argparse
import json
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any, NamedTuple

import dtr_jax as dtr
from benchmarks import usage
from benchmarks.run import BUILD
from benchmarks.shapes import SHAPES, table
from dtr_jax.runs.catalogue import CATALOGUE

COMMANDS = "help", "inspect", "train", "evaluate", "predict", "report", "study"
WAYS = "cold", "cached", "first", "again"
STUDY = """\
seeds = [0, 1]
datasets.stays.path = "stays.parquet"
methods = [{{ method = "{method}", preset = "{preset}" }}]
"""


class Call(NamedTuple):
    """A command and the function of the same name take the same arguments."""

    name: str
    arguments: tuple[Any, ...] = ()
    out: str | None = None  # The name of what it writes.
    options: tuple[tuple[str, str], ...] = ()

    def keywords(self, home: Path) -> dict[str, Any]:
        out = {"out": Path(mkdtemp(dir=home), self.out)} if self.out else {}
        return dict(self.options) | out


def calls(home: Path, method: str, preset: str) -> list[Call]:
    data, run, study = home / "stays.parquet", home / method, home / f"{method}.toml"
    study.write_text(STUDY.format(method=method, preset=preset))
    return [
        Call("help"),
        Call("inspect", (data,)),
        Call("train", (method, data), "run", (("preset", preset),)),
        Call("evaluate", (run,)),
        Call("predict", (run, data), "advice.parquet"),
        Call("report", (run,), "report.html"),
        Call("study", (study,), "study"),
    ]


def from_the_shell(call: Call, home: Path, times: int) -> Iterator[usage.Cost]:
    cache = usage.with_cache_in(Path(mkdtemp(dir=home)))
    for _ in range(times):
        keywords = call.keywords(home)
        flags = [f"--{key}={value}" for key, value in keywords.items()]
        verb = "--help" if call.name == "help" else call.name
        yield usage.of_command(verb, *call.arguments, *flags, env=cache)
        _keep_run(call, keywords, home)


def from_python(call: Call, home: Path, times: int) -> list[usage.Cost]:
    if call.name == "help":
        return []
    function, costs = getattr(dtr, call.name), []
    for _ in range(times):
        with usage.of_block() as cost:
            function(*call.arguments, **(keywords := call.keywords(home)))
        costs.append(cost)
        _keep_run(call, keywords, home)
    return costs


def _keep_run(call: Call, keywords: dict[str, Any], home: Path) -> None:
    if call.name == "train" and not (kept := home / call.arguments[0]).exists():
        keywords["out"].rename(kept)


def _write(shape: str, home: Path) -> None:
    table(SHAPES[shape]).to_parquet(home / "stays.parquet")


def apart(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(call: Call, home: Path, ways: list[str]) -> Iterator[tuple[str, Any]]:
    def times(once: str, twice: str) -> int:
        return 2 if twice in ways else int(once in ways)

    shell, python = WAYS[:2], WAYS[2:]
    yield from zip(shell, list(from_the_shell(call, home, times(*shell))), strict=False)
    if count := times(*python):
        yield from zip(python, apart(from_python, call, home, count), strict=False)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--shape", action="append", choices=list(SHAPES))
    parser.add_argument("--method", action="append", choices=[*CATALOGUE, "all"])
    parser.add_argument("--command", action="append", choices=COMMANDS)
    parser.add_argument("--way", action="append", choices=WAYS)
    parser.add_argument("--preset", default="quick")
    args = parser.parse_args()
    methods = args.method or ["metro", "meddreamer"]
    wanted, rows = set(args.command or COMMANDS), []
    if wanted & {"evaluate", "predict", "report"}:
        wanted.add("train")
    BUILD.mkdir(exist_ok=True)
    for shape in args.shape or SHAPES:
        with TemporaryDirectory() as scratch:
            apart(_write, shape, home := Path(scratch))
            for method in CATALOGUE if "all" in methods else methods:
                for call in calls(home, method, args.preset):
                    ways = (args.way or WAYS) if call.name in wanted else []
                    for way, cost in measure(call, home, list(ways)):
                        case = {"shape": shape, "method": method, "command": call.name}
                        rows.append(case | {"way": way} | cost)
                        print(json.dumps(rows[-1]), flush=True)
                        (BUILD / "commands.json").write_text(json.dumps(rows, indent=2))


if __name__ == "__main__":
    main()
