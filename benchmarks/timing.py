"""The clock and the command line that both sides of a benchmark share.

A script lists the forms in which it can do a job and hands them to `main`:

    python -m benchmarks.peers.run_evosax evolution 100x4096 float32 cpu
    python -m benchmarks.peers.run_evosax evolution 100x4096 float32 cpu --form vmap

The first prints the forms. The second prepares one, takes its turns, and prints its
timing. It prints READY whenever it waits: for a line of its standard input before each
turn, and for the end of it after the last. Every peer's environment imports this
module, so it needs only NumPy.
"""

import argparse
import json
import math
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchmarks import jobs, usage

Step = Callable[[], object]
Result = dict[str, Any]

READY = "READY"
MIN_REPEATS = 3
# A search that gains less than this in so many calls has stalled.
LEAST_GAIN, PATIENCE = 0.01, 10
TURNS = 10  # The first is a warm-up.
BUDGET = {"cpu": 5.0, "cuda": 0.7}  # Seconds of repeats for each form.

# glibc hands large blocks back to the system when they are freed, so each step
# pays page faults to get them again. It reads these settings only at start-up.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**36)}
# JAX allocates in threads, whose own arenas would still hand back blocks over 64 MiB.
# Sharing one arena slows a step that allocates only small blocks.
KEEP_LARGE_BLOCKS = KEEP_FREED_MEMORY | {"MALLOC_ARENA_MAX": "1"}


@dataclass(frozen=True)
class Form:
    """One way to do a job.

    `build` does the untimed set-up and returns the step. The step carries its own
    state from call to call, and returns only once its results are computed.

    A form with a `goal` is a search, whose step returns the best fitness so far. It is
    timed once, from its second call until it reaches the goal.
    """

    name: str
    build: Callable[[], Step]
    steps_per_call: float = 1
    environment: Mapping[str, str] = field(default_factory=KEEP_FREED_MEMORY.copy)
    goal: float | None = None


@dataclass(frozen=True)
class Counted:
    """A call, with the operations in the matrix products of one of its steps."""

    call: Step
    flops: float

    def __call__(self) -> object:
        return self.call()


def cores() -> int:
    """The number of cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def measure(form: Form, budget: float) -> Result:
    """Compile the form, then repeat it in its turns, for about `budget` seconds.

    `seconds` is the median per step, over at least `MIN_REPEATS` calls.
    `first_call_seconds` is a whole call, compilation included. `peak_mib` is the
    peak resident memory of this process, imports and compilation included.
    """
    step = form.build()
    first_call = _clock(step)
    flops = step.flops if isinstance(step, Counted) else None
    if form.goal is None:
        step()  # PyTorch records its CUDA graphs on a later call.
        durations = _repeat(step, _turns(), budget / TURNS)
        seconds = statistics.median(durations) / form.steps_per_call
    else:
        (durations,) = [_search(step, form.goal) for turn in _turns() if turn == 0]
        # The first call counts too, without its compilation.
        seconds = durations and sum(durations) + statistics.median(durations)
        flops = flops and flops * (len(durations) + 1) * form.steps_per_call
    return {
        "seconds": seconds or None,
        "first_call_seconds": first_call,
        "peak_mib": usage.peak_mib(),
        "flops": flops,
        "repeats": len(durations),
    }


def _turns() -> Iterator[int]:
    print(READY, flush=True)
    for turn in range(TURNS):
        sys.stdin.readline()
        yield turn
        print(READY, flush=True)
    sys.stdin.read()


def main(forms_of: Callable[[jobs.Job, str], Sequence[Form]]) -> None:
    parser = argparse.ArgumentParser(description="List a job's forms, or time one.")
    for name in ("job", "size", "dtype"):
        parser.add_argument(name)
    parser.add_argument("device", choices=list(BUDGET))
    parser.add_argument("--form")
    args = parser.parse_args()

    job = jobs.find(args.job, args.size, args.dtype)
    forms = {form.name: form for form in forms_of(job, args.device)}
    if args.form:
        result = measure(forms[args.form], BUDGET[args.device])
    else:
        result = {name: form.environment for name, form in forms.items()}
    print(json.dumps(result), flush=True)


def _search(step: Callable[[], Any], goal: float) -> list[float]:
    """The calls' durations, or none if the search stalls short of the goal."""
    durations, found = [], [-math.inf] * PATIENCE
    while found[-1] < goal:
        durations.append(_clock(lambda: found.append(step())))
        if found[-1] < min(goal, found[-1 - PATIENCE] + LEAST_GAIN):
            return []
    return durations


def _repeat(step: Step, turns: Iterator[int], share: float) -> list[float]:
    """The calls' durations, but for the warm-up's. A call that outlasts a turn's
    `share` of seconds sits out the turns that it has used up."""
    durations: list[float] = []
    for turn in turns:
        kept, due = (durations, turn) if turn else ([], 1)
        while len(kept) < min(due, MIN_REPEATS) or sum(kept) < due * share:
            kept.append(_clock(step))
    return durations


def _clock(step: Step) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start
