"""A fixed policy's Q, in closed form.

Q(s, a) = x(s, a).w is linear in random features of the last values, the previous
action and the time. The fixed point of fitted Q iteration then solves

    (sum x (x - discount E_pi x')^T + ridge) w = sum x r

x holds features of the state alone, features times pi(a|s), and features for each
action. The ridge pulls the last two kinds to 0, and so Q towards the logged care's
value.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dtr_jax.learning.fourier import Basis, expand

WAVES = 256
ACTION_WEIGHTS = 800  # Shared out among the actions.
STEP_LEVELS = 24  # Step numbers with a feature of their own.
RIDGE = 3.0  # In rows: about this many outweigh it.


class QRows(NamedTuple):
    inputs: Float[Array, "*row input"]
    position: Int[Array, "*row"]
    taken: Float[Array, "*row action"]  # One-hot; all 0 in padding.
    reward: Float[Array, "*row"]
    discount: Float[Array, "*row"]


def design(
    basis: Basis, now: tuple[QRows, Array], after: tuple[QRows, Array]
) -> tuple[Array, Array, Array]:
    """x, x - discount E_pi x' and E_pi x, from rows and the policy's probabilities."""
    logged = _features(basis, *now, now[0].taken)
    following = now[0].discount[:, None] * _features(basis, *after, after[1])
    return logged, logged - following, _features(basis, *now, now[1])


def ridge(size: int) -> Float[Array, "weight weight"]:
    """It spares the constant feature."""
    return jnp.diag(jnp.full(size, RIDGE).at[0].set(1e-3))


def _features(basis: Basis, rows: QRows, policy: Array, chances: Array) -> Array:
    """The mean of x(s, a) over actions drawn with `chances`."""
    count, actions = chances.shape
    waves = expand(basis, rows.inputs)
    steps = jax.nn.one_hot(rows.position, STEP_LEVELS)
    state = jnp.hstack([jnp.ones((count, 1)), waves, steps])
    few = state[:, : min(max(ACTION_WEIGHTS // actions, 1), WAVES)]
    return jnp.hstack(
        [
            chances.sum(axis=1, keepdims=True) * state,
            (chances * policy).sum(axis=1, keepdims=True) * few,
            (chances[:, :, None] * few[:, None]).reshape(count, -1),
        ]
    )
