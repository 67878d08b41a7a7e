"""Stays as the flat arrays that other reinforcement-learning libraries take."""

import numpy as np
from jaxtyping import Bool, Float, Int

from dtr_jax.data.episodes import NO_ACTION
from dtr_jax.data.filling import last_values
from dtr_jax.data.reading import Source, read
from dtr_jax.data.task_file import TaskSource
from dtr_jax.errors import InputError


def flat_observations(
    latest: Float[np.ndarray, "*batch feature"],
    measured: Bool[np.ndarray, "*batch feature"],
    previous_action: Int[np.ndarray, "*batch"],
    num_actions: int,
) -> Float[np.ndarray, "*batch input"]:
    """Last measured values (0 before the first), which are new, and the last action."""
    previous = previous_action[..., None] == np.arange(num_actions)
    return np.concatenate([latest, measured, previous], axis=-1, dtype=np.float32)


def to_d3rlpy(
    data: Source,
    split: str = "train",
    *,
    task: TaskSource = None,
) -> dict[str, np.ndarray]:
    """The arguments of `d3rlpy.dataset.MDPDataset`. A cut-off record is a timeout."""
    episodes = read(data, task)
    episodes = episodes.take(episodes.in_split(split))
    if not len(episodes):
        raise InputError(f"the data has no stays in the split '{split}'")
    previous = np.where(episodes.position == 0, NO_ACTION, np.roll(episodes.action, 1))
    latest = np.nan_to_num(last_values(episodes), copy=False)
    ended = episodes.terminal[episodes.stay]
    return {
        "observations": flat_observations(
            latest, episodes.measured, previous, episodes.num_actions
        ),
        "actions": episodes.action,
        "rewards": episodes.reward,
        "terminals": (episodes.last & ended).astype(np.float32),
        "timeouts": (episodes.last & ~ended).astype(np.float32),
    }
