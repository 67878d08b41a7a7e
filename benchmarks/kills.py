"""Kill `train` at random moments, and check that repeating it loses nothing.

    python -m benchmarks.kills [--kills 20] [--signal KILL] [METHOD]...

A run is killed until it finishes, and then another begins. Each must end with the
advice, weights and metrics of an unbroken run. Every round writes a checkpoint, so
that many kills land in a write.
"""

import argparse
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import dtr_jax as dtr
from dtr_jax.runs import recorder
from dtr_jax.runs.folder import RunFolder
from tests.helpers import TINY


def train(method: str, data: Path, out: Path) -> None:
    recorder.CHECKPOINT_SECONDS = 0
    changes = TINY.get(method, {})
    try:
        dtr.train(method, data, out, preset="quick", set=changes, progress=False)
    except KeyboardInterrupt:
        sys.exit(130)


def attempt(
    method: str, data: Path, out: Path, seconds: float | None, how: int
) -> bool:
    """Train in a process of its own. False if it had to be killed after `seconds`."""
    child = multiprocessing.Process(target=train, args=(method, data, out))
    child.start()
    child.join(seconds)
    if child.exitcode is None and child.pid:
        os.kill(child.pid, how)
        child.join()
    if child.exitcode not in (0, 130, -how):
        sys.exit(f"{method}: training failed with status {child.exitcode}")
    return child.exitcode == 0


def outcome(run: Path, data: Path) -> list[object]:
    loaded = dtr.load(run)
    weights = [np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(loaded.results)]
    return [loaded.predict(data).to_csv(), weights, RunFolder(run).metrics()]


def check(method: str, data: Path, kills: int, how: int, seed: int) -> bool:
    home, generator = data.parent / method, random.Random(seed)
    attempt(method, data, home / "unbroken", None, how)  # Fills the compile cache.
    clock = time.perf_counter()
    attempt(method, data, home / "timed", None, how)
    seconds = time.perf_counter() - clock
    expected = outcome(home / "unbroken", data)

    runs, steps, same = 0, [], 0
    while len(steps) < kills:
        run = home / str(runs)
        while True:
            wait = generator.uniform(0, seconds / 2) if len(steps) < kills else None
            if attempt(method, data, run, wait, how):
                break
            steps.append(max(RunFolder(run).checkpoints.steps(), default=0))
        runs, same = runs + 1, same + (outcome(run, data) == expected)
    print(f"{method}: {kills} kills; {same} of {runs} runs equal the unbroken one")
    print(f"  steps saved at each kill: {steps}", flush=True)
    return same == runs


def main() -> None:
    parser = argparse.ArgumentParser(description="Kill training, and resume it.")
    parser.add_argument("methods", nargs="*", default=list(TINY))
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--signal", choices=["KILL", "INT"], default="KILL")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    how = signal.Signals[f"SIG{given.signal}"]
    # Children start with everything imported, so that no kill is spent on start-up.
    multiprocessing.set_start_method("forkserver")
    multiprocessing.set_forkserver_preload(["dtr_jax.api.training", "distrax"])
    with tempfile.TemporaryDirectory() as home:
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{home}/compiled")
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # They share a GPU.
        dtr.simulate("t2d", data := Path(home, "data"), episodes=100)
        passed = [check(m, data, given.kills, how, given.seed) for m in given.methods]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
