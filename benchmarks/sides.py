"""Time one side of a job, ours or a peer's, in every form that it has.

Each form runs in a fresh process, so that it gets its own environment and inherits
neither peak memory nor compiled code from another.
"""

import json
import math
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks import jobs, timing

ROOT = Path(__file__).parents[1]


class Side(NamedTuple):
    python: str
    module: str
    job: jobs.Job
    device: str

    @property
    def command(self) -> list[str]:
        job = self.job.name, self.job.size, self.job.dtype
        return [self.python, "-m", self.module, *job, self.device]


def time_sides(sides: Sequence[Side], together: bool) -> dict[Side, timing.Result]:
    """Each side's fastest form, with all its forms under "forms". A side that
    fails in any form, or stalls in all, is left out.

    Forms are always timed one at a time. A form first compiles at both its sizes at
    once. With `together` all do, which takes many cores and much memory, and slows
    their first calls.
    """
    with ThreadPoolExecutor(timing.cores()) as pool:
        forms = [form for found in pool.map(_forms, sides) for form in found]
    timed: dict[Side, dict[str, timing.Result]] = {side: {} for side in sides}
    groups = defaultdict(list)
    for side, name, settings in forms:
        kind = together or (side.module, side.job.name, side.job.dtype, name)
        groups[kind].append((side, name, settings))
    for group in groups.values():
        children = [_start(*form) for form in group]
        for child in children:
            _read_up_to(child, timing.READY)
        for (side, name, _), child in zip(group, children, strict=True):
            child.stdin.close()
            timed[side][name] = result = json.loads(
                _read_up_to(child, '{"seconds"') or "{}"
            )
            took = "stalled" if result else "FAILED"
            if result.get("seconds"):
                took = f"{1e3 * result['seconds']:.4g} ms"
            print(*side.command[2:], name, took, file=sys.stderr)
            child.kill()  # Its tidying up would compete with the next.
            child.wait()
    # Skipping a failed form could hide the fastest one and flatter the other side.
    return {
        side: _fastest(found)
        for side, found in timed.items()
        if all(found.values()) and any(form["seconds"] for form in found.values())
    }


def _fastest(forms: dict[str, timing.Result]) -> timing.Result:
    best = min(forms, key=lambda name: forms[name]["seconds"] or math.inf)
    return {"form": best, **forms[best], "forms": forms}


def _forms(side: Side) -> Iterator[tuple[Side, str, Mapping[str, str]]]:
    output, _ = _start(side, "", {}).communicate()
    if not output:
        sys.exit(f"{' '.join(side.command)} failed")
    return ((side, *form) for form in json.loads(output.splitlines()[-1]).items())


def _start(side: Side, form: str, settings: Mapping[str, str]) -> subprocess.Popen:
    shared = {
        "JAX_PLATFORMS": side.device if form else "cpu",
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    return subprocess.Popen(
        [*side.command, f"--form={form}"],
        cwd=ROOT,
        env={**os.environ, **shared, **settings},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def _read_up_to(child: subprocess.Popen, start: str) -> str:
    for line in child.stdout:
        if line.startswith(start):
            return line
        print(line, end="", file=sys.stderr)
    return ""
