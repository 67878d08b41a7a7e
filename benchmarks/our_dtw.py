"""Time our side of the `dtw` job: the kernel's own function, from and to the host."""

from functools import partial

import numpy as np

from benchmarks import jobs, timing
from metro_jax.similarity.dtw import Series, dtw


def warping(sizes: jobs.WarpingSizes) -> timing.Step:
    offsets = sizes.length * np.arange(sizes.stays + 1)
    left, right = (
        Series(values.reshape(-1, sizes.features), offsets)
        for values in jobs.warping_series(sizes)
    )
    # One product gives the cost of every step of one side against every other's.
    flops = 2 * len(left.values) * len(right.values) * sizes.features
    return timing.Counted(partial(dtw, left, right), flops)


def forms(job: jobs.Job, device: str) -> list[timing.Form]:
    return [timing.Form("kernel", partial(warping, job.sizes))]


if __name__ == "__main__":
    timing.main(forms)
