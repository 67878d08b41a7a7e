"""Time `dtr train` as a user runs it: start-up, reading and compilation included.

python -m benchmarks.whole_jobs [--job NAME] [--warm] [--trial]
"""

import argparse
import json
import sys
from pathlib import Path
from subprocess import check_output
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.run import markdown
from benchmarks.usage import DTR, of_command, with_cache_in


class Job(NamedTuple):
    method: str
    preset: str
    simulator: str
    stays: int


JOBS = {
    "metro-paper": Job("metro", "paper", "t2d", 14_800),
    "meddreamer-paper": Job("meddreamer", "paper", "icu-sepsis", 21_000),
    "metro-default": Job("metro", "default", "icu-sepsis", 20_000),
    "meddreamer-default": Job("meddreamer", "default", "icu-sepsis", 20_000),
}


def timed(*arguments: object, home: Path) -> dict[str, str]:
    """With the compile cache in `home`."""
    cost = of_command(*arguments, env=with_cache_in(home))
    return {
        "Seconds": f"{cost['seconds']:.0f}",
        "Peak GiB": f"{cost['peak_mib'] / 1024:.1f}",
    }


def measure(job: Job, home: Path, warm: bool, trial: bool) -> dict[str, str]:
    data, run = home / "data", home / "run"
    timed(
        "simulate",
        job.simulator,
        "--episodes",
        job.stays,
        "--out",
        data,
        home=data.with_name("other"),
    )
    train = "train", job.method, data, "--preset", job.preset, "--out"
    row = timed(*train, run, home=home)
    print(job, row, file=sys.stderr)
    if warm:
        row["Seconds, cached"] = timed(*train, home / "again", home=home)["Seconds"]
    if trial:
        arms = json.loads(check_output([*DTR, "trial", run, "--json"]))["arms"]
        row["True value"] = f"{arms[-1]['true_value']['value']:.3f}"
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", action="append", choices=list(JOBS))
    parser.add_argument("--warm", action="store_true", help="repeat, compiled")
    parser.add_argument("--trial", action="store_true", help="add the true value")
    args = parser.parse_args()
    rows = []
    for name in args.job or JOBS:
        with TemporaryDirectory() as home:
            figures = measure(JOBS[name], Path(home), args.warm, args.trial)
        rows.append({"Job": name, **figures})
    print(markdown(rows))


if __name__ == "__main__":
    main()
