"""Time square matrix products, the fastest of which is the machine's peak."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import jobs, timing

SIDES = {"cpu": (512, 1024, 2048), "cuda": (4096, 8192)}


def product(side: int, dtype: str) -> timing.Step:
    matrix = np.random.default_rng(0).random((side, side))
    if dtype == "float64":  # As in the estimators, this is NumPy's on the host.
        return partial(np.matmul, matrix, matrix)
    matrix, multiply = jnp.asarray(matrix, dtype), jax.jit(jnp.matmul)
    return lambda: multiply(matrix, matrix).block_until_ready()


def forms(job: jobs.Job, device: str) -> list[timing.Form]:
    """A step is 10^9 operations, so that sides can be compared."""
    return [
        timing.Form(str(side), partial(product, side, job.dtype), 2 * side**3 / 1e9)
        for side in SIDES[device]
    ]


if __name__ == "__main__":
    timing.main(forms)
