"""`simulate`: logged stays from a built-in simulator."""

from os import PathLike

from dtr_jax.data.dataset import check_destination, write_dataset
from dtr_jax.data.episodes import Episodes
from dtr_jax.settings import check_seed, whole_number
from dtr_jax.sims.catalogue import simulator
from dtr_jax.sims.rollouts import write_logs

MAX_EPISODES = 1_000_000


def simulate(
    sim: str,
    out: str | PathLike[str] | None = None,
    *,
    episodes: int | None = None,
    seed: int = 0,
) -> Episodes:
    """Stays treated by the simulator's clinician, also stored in the folder `out`.

    By default there are as many as in the cohort of the paper that it stands for.
    """
    clinic = simulator(sim)
    episodes = clinic.cohort_size if episodes is None else check_episodes(episodes)
    if out is not None:
        check_destination(out)
    logs = write_logs(clinic, episodes, check_seed(seed))
    return logs if out is None else write_dataset(logs, out)


def check_episodes(episodes: int, fewest: int = 1) -> int:
    return whole_number("episodes", episodes, fewest, MAX_EPISODES)
