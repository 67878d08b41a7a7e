"""Time our side of the `ope` job. One call gives all seven estimators, not DR alone."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks import jobs, timing
from dtr_jax.data.episodes import Episodes
from dtr_jax.data.reading import read
from dtr_jax.ope.estimators import Estimators, QFit
from dtr_jax.ope.intervals import RESAMPLES, Interval, Resamples
from dtr_jax.ope.threads import on_one_thread


def episodes_of(sizes: jobs.EstimationSizes) -> Episodes:
    stay = np.repeat(np.arange(sizes.stays), sizes.length)
    return read(pd.DataFrame({"episode_id": stay, "action": 0, "reward": 0, "x": 0}))


@on_one_thread
def estimate(
    episodes: Episodes, logged: jobs.Logged, discount: float
) -> dict[str, Interval | None]:
    """From the arrays that the peer is given."""
    taken = np.arange(len(logged.action)), logged.action
    value = np.einsum("sa,sa->s", logged.policy, logged.q)
    following = np.roll(value, -1)
    following[episodes.offsets[1:] - 1] = 0
    residual = logged.reward + discount * following - logged.q[taken]
    fit = QFit(value[episodes.offsets[:-1]], residual, np.zeros(len(episodes)))
    ratio = logged.policy[taken] / logged.propensity
    estimators = Estimators(episodes, ratio, Resamples(episodes.patient))
    (draws,) = estimators((logged.reward, discount, fit))
    return {name: Interval.of_draws(each) for name, each in draws.items()}


def estimation(sizes: jobs.EstimationSizes) -> timing.Step:
    inputs = episodes_of(sizes), jobs.logged_stays(sizes), sizes.discount
    # A resample sums each step's weight, reward and residual, and 11 totals of a stay.
    flops = 2 * RESAMPLES * sizes.stays * (3 * sizes.length + 11)
    return timing.Counted(partial(estimate, *inputs), flops)


def forms(job: jobs.Job, device: str) -> list[timing.Form]:
    return [timing.Form("all seven", partial(estimation, job.sizes))]


if __name__ == "__main__":
    timing.main(forms)
