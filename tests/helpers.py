"""Small tables and settings that several test files use."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dtr_jax.cli.main import execute

_SHARED = {
    "behaviour.steps": 200,
    "critic.waves": 64,
    "critic.memory_waves": 16,
    "critic.steps": 400,
}
TINY = {
    "metro": _SHARED | {"search.generations": 5, "refinement.steps": 600},
    "meddreamer": _SHARED
    | {"world.steps": 200, "phase1.steps": 150, "phase2.steps": 20},
}


def matching_game(stays=400, seed=0, longest=6):
    """Random care. A row pays 1 exactly if its action is `sign` + 1."""
    generator = np.random.default_rng(seed)
    lengths = generator.integers(1, longest + 1, stays)
    rows = lengths.sum()
    frame = pd.DataFrame(
        {
            "episode_id": np.repeat([f"{seed}-{i:04}" for i in range(stays)], lengths),
            "time": generator.uniform(0.5, 3, rows).cumsum().round(2),
            "action": generator.integers(3, size=rows),
            "sign": generator.integers(-1, 2, rows).astype(float),
            "lab": generator.normal(50, 10, rows).round(1),
        }
    )
    frame.loc[generator.random(rows) < 0.6, "lab"] = np.nan
    return frame.assign(reward=1.0 * (frame.action == frame.sign + 1))


def demo_data(name):
    """A path among the open demo data, which is not part of the project."""
    if "DTR_TEST_DATA" not in os.environ:
        pytest.skip(f"set DTR_TEST_DATA to the folder that holds {name}")
    return Path(os.environ["DTR_TEST_DATA"], name)


def dtr_command(*arguments):
    """Run in this process, which saves seconds of start-up."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
        execute(list(map(str, arguments)))
    if isinstance(status := ended.value.code, str):  # As Python treats it.
        print(status, file=err)
        status = 1
    return subprocess.CompletedProcess(
        arguments, status, out.getvalue(), err.getvalue()
    )


def dtr_process(*arguments, **options):
    command = [sys.executable, "-m", "dtr_jax", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def set_flags(changes):
    return [f"--set={key}={value}" for key, value in changes.items()]
