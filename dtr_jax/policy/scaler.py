"""Units for features, time and rewards, fitted on the training split."""

from typing import NotRequired, TypedDict

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from dtr_jax.data.episodes import Episodes
from dtr_jax.data.extremes import stray
from dtr_jax.settings import LARGEST

CLIP = 10.0  # Standard deviations: one typing error must not swamp a network.


class Scaler(TypedDict):
    mean: Float[np.ndarray, " feature"]
    gain: Float[np.ndarray, " feature"]  # 1 / s.d.; 0 for a feature that never varied.
    gappy: Bool[np.ndarray, " feature"]  # Measured in some rows and not in others.
    # Measured in any row at all. Runs of format 1 lack this.
    known: NotRequired[Bool[np.ndarray, " feature"]]
    interval: Float[np.ndarray, ""]  # The median hours between decisions.
    reward_unit: Float[np.ndarray, ""]  # The typical size of a return.


def feature_units(
    values: Float[np.ndarray, "row feature"], known: Bool[np.ndarray, "row feature"]
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and 1 / s.d., which is 0 where it never varies.

    Stray values are left out, or one 9999 would squash all the others into a point.
    """
    mean, gain = np.zeros((2, values.shape[1]), np.float32)
    for feature in np.flatnonzero(known.any(axis=0)):
        column = values[known[:, feature], feature].astype(float)
        column = column[~stray(column)]
        mean[feature] = column.mean()
        if (spread := column.std()) > 1e-6 * abs(column.mean()) + 1e-30:
            gain[feature] = 1 / spread
    return mean, gain


def fit_scaler(episodes: Episodes) -> Scaler:
    mean, gain = feature_units(episodes.values, episodes.measured)
    count = episodes.measured.sum(axis=0)

    gaps = np.diff(episodes.hours)
    gaps = gaps[~episodes.last[:-1] & (gaps > 0)]
    returns, rewards = episodes.returns, episodes.reward.astype(float)
    unit = np.sqrt(max(np.square(returns).mean(), np.square(rewards).mean()))
    return Scaler(
        mean=mean,
        gain=gain,
        gappy=(count > 0) & (count < len(episodes.action)),
        known=count > 0,
        interval=np.asarray(np.median(gaps) if len(gaps) else 1, np.float32),
        reward_unit=np.asarray(min(unit or 1, LARGEST), np.float32),
    )


def standardise(
    scaler: Scaler, values: ArrayLike, known: ArrayLike
) -> Float[Array, "*batch feature"]:
    """Z-scores, with 0 (the training mean) wherever a value is not `known`."""
    scores = jnp.subtract(values, scaler["mean"]) * scaler["gain"]
    return jnp.where(known, jnp.clip(scores, -CLIP, CLIP), 0.0)
