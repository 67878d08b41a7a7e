"""What a process costs: time, memory and compilations."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from pathlib import Path

DTR = sys.executable, "-m", "dtr_jax"
COMPILING = "/jax/core/compile/backend_compile_duration"

Cost = dict[str, float]


def peak_mib(usage: resource.struct_rusage | None = None) -> int:
    """By default, of this process."""
    usage = usage or resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)


def with_cache_in(home: Path) -> dict[str, str]:
    """An environment in which commands keep their compiled code in `home`."""
    environment = os.environ | {"XDG_CACHE_HOME": str(home)}
    for name in [name for name in environment if name.startswith("JAX_")]:
        if "CACHE" in name:
            del environment[name]
    return environment


def of_command(*arguments: object, env: Mapping[str, str] | None = None) -> Cost:
    """Run `dtr`. A child starts with its parent's peak memory, so stay small."""
    command, start = [*DTR, *map(str, arguments)], time.perf_counter()
    child = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return {
        "seconds": round(time.perf_counter() - start, 2),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
        "peak_mib": peak_mib(usage),
    }


@contextmanager
def of_block() -> Generator[Cost]:
    """The cost is filled in at the end. The peak is that of the whole process, and
    a program that comes from the compile cache counts as compiled."""
    import jax

    def count(event: str, duration_secs: float, **_: object) -> None:
        cost["compilations"] += event == COMPILING

    cost: Cost = {"compilations": 0}
    jax.monitoring.register_event_duration_secs_listener(count)
    start, cpu = time.perf_counter(), time.process_time()
    try:
        yield cost
    finally:
        jax.monitoring.unregister_event_duration_listener(count)
    cost["seconds"] = round(time.perf_counter() - start, 2)
    cost["cpu_seconds"] = round(time.process_time() - cpu, 2)
    cost["peak_mib"] = peak_mib()
