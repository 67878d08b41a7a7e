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
from contextlib import suppress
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
        return [self.python, "-m", self.module, *self.job.key, self.device]


class Entrant(NamedTuple):
    side: Side
    form: str
    settings: Mapping[str, str]


def time_sides(sides: Sequence[Side], together: bool) -> dict[Side, timing.Result]:
    """Each side's fastest form, with all its forms under "forms". A side that
    fails in any form, or stalls in all, is left out.

    The forms of both sides of a job take turns, one at a time, so that they are timed
    over the same stretch. A search runs whole in its first turn. Before that, the forms
    compile, one to a core. With `together` those of all jobs do at once, which takes
    many cores and much memory, and slows their first calls.
    """
    with ThreadPoolExecutor(timing.cores()) as pool:
        entrants = [each for found in pool.map(_forms, sides) for each in found]
    timed: dict[Side, dict[str, timing.Result]] = {side: {} for side in sides}
    groups = defaultdict(list)
    for entrant in entrants:
        groups[together or entrant.side.job.peer_job.key].append(entrant)
    for group in groups.values():
        results = _take_turns(group, len(group) if together else timing.cores())
        for (side, name, _), result in zip(group, results, strict=True):
            timed[side][name] = result
            took = "stalled" if result else "FAILED"
            if result.get("seconds"):
                took = f"{1e3 * result['seconds']:.4g} ms"
            print(*side.command[2:], name, took, file=sys.stderr)
    # Skipping a failed form could hide the fastest one and flatter the other side.
    return {
        side: _fastest(found)
        for side, found in timed.items()
        if all(found.values()) and any(form["seconds"] for form in found.values())
    }


def _take_turns(group: Sequence[Entrant], at_once: int) -> Iterator[timing.Result]:
    """Each one's timing, which is empty if it failed."""

    def prepare(entrant: Entrant) -> subprocess.Popen:
        child = _start(*entrant)
        _read_up_to(child, timing.READY)
        return child

    with ThreadPoolExecutor(at_once) as pool:
        # A peer's last form is the slowest to compile, so it starts first.
        children = list(pool.map(prepare, reversed(group)))[::-1]
    for _ in range(timing.TURNS):
        for child in children:
            with suppress(BrokenPipeError):  # It has failed, or was killed.
                os.write(child.stdin.fileno(), b"\n")
            _read_up_to(child, timing.READY)
    for child in children:
        child.stdin.close()
        result = json.loads(_read_up_to(child, '{"seconds"') or "{}")
        child.kill()  # Its tidying up would only take time.
        child.wait()
        yield result


def _fastest(forms: dict[str, timing.Result]) -> timing.Result:
    best = min(forms, key=lambda name: forms[name]["seconds"] or math.inf)
    return {"form": best, **forms[best], "forms": forms}


def _forms(side: Side) -> list[Entrant]:
    output, _ = _start(side, "", {}).communicate()
    if not output:
        sys.exit(f"{' '.join(side.command)} failed")
    forms = json.loads(output.splitlines()[-1])
    return [Entrant(side, *form) for form in forms.items()]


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
