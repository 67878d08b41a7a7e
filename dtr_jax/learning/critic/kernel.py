"""A cautious critic in closed form, on random Fourier features.

With features f(s), the state value is V = f.w and the advantage A(s, a) = f.u_a.
Each round takes the policy pi that the last advantages favour, and finds the w and u
for which

    d   = r + discount V' - V
    c   = sum_a pi(a|s) A(s, a) - A(s, logged action)
    0   = sum f (d + c)                                        (least-squares TD)
    u_a = (G_a + shrinkage G + ridge mean(diag G) I)^-1 sum_{rows of a} f d

where G is the Gram matrix of all rows and G_a that of the action's. The shared G
pulls an advantage towards 0 wherever the action is rare among similar states.

u is linear in w, so this is one linear system. GMRES solves it: alternating between
w and u diverges where actions steer the state.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve, lu_factor, lu_solve
from jax.scipy.sparse.linalg import gmres
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dtr_jax.device import by_device
from dtr_jax.learning.critic.cases import Casebook, Cases, Values
from dtr_jax.learning.critic.config import CriticConfig
from dtr_jax.learning.fourier import Basis, constant_basis, expand, join, random_basis
from dtr_jax.learning.stage import Metrics, Results, Stage
from dtr_jax.learning.training_data import TrainingData, Transitions

TILE = 512  # Rows expanded at once: all rows' features are never held together.
ACCELERATOR_TILES = 128  # It expands this many tiles at once.
MAX_CELLS = 2**27  # Of actions x waves x waves. With many actions, waves are dropped.
VALUE_RIDGE = 1e-4
SOLVER_STEPS = 24  # At most; each is one pass over the rows.


class Tiles(NamedTuple):
    """The complete rows, grouped so that a tile holds one action."""

    rows: Int[Array, "tile size"]
    real: Bool[Array, "tile size"]
    action: Int[Array, " tile"]


class Inputs(NamedTuple):
    train: Transitions
    cases: Cases
    tiles: Tiles
    value_solver: Any
    reward_sum: Float[Array, " wave"]  # sum f r
    offset: Float[Array, "action wave"]  # u = offset - slope @ w
    slope: Float[Array, "action wave wave"]


@dataclass(frozen=True)
class KernelCritic(Stage):
    config: CriticConfig
    casebook: Casebook
    name = "kernel_critic"

    @property
    def steps(self) -> int:
        return self.config.rounds

    def init(
        self, key: PRNGKeyArray, data: TrainingData, results: Results
    ) -> tuple[Any, Inputs]:
        train, cases = data.transitions[0], self.casebook.cases(data, results)[0]
        tiles = _tiles(np.asarray(train.action), np.asarray(train.complete))
        return self._prepare(key, train, cases, tiles)

    @jax.default_matmul_precision("highest")
    def step(
        self, key: PRNGKeyArray, state: Any, inputs: Inputs
    ) -> tuple[Any, Metrics]:
        train, cases, tiles, value_solver, reward_sum, offset, slope = inputs
        basis = self._trimmed(state["basis"], train)
        advantage = _apply(basis, cases.inputs, state["advantage"])
        target = cases.judge(advantage, state["noise"], self.config).target()

        def corrections(u: Float[Array, "action wave"]) -> Float[Array, " wave"]:
            """sum f c"""

            def of(tile: Tiles) -> Array:
                features = expand(basis, cases.inputs[tile.rows])
                shift = target[tile.rows] - jax.nn.one_hot(tile.action, len(u))
                return (tile.real * (shift * (features @ u.T)).sum(axis=1)) @ features

            at_once = by_device(cpu=None, accelerator=ACCELERATOR_TILES)
            return jax.lax.map(of, tiles, batch_size=at_once).sum(axis=0)

        w, _ = gmres(
            lambda w: w + lu_solve(value_solver, corrections(slope @ w)),
            lu_solve(value_solver, reward_sum + corrections(offset)),
            tol=1e-3,
            restart=SOLVER_STEPS,
            maxiter=1,
            solve_method="incremental",
        )
        value = _apply(basis, cases.inputs, w)
        error = train.reward + train.discount * jnp.roll(value, -1) - value
        noise = jnp.std(error, where=train.complete) + 1e-6
        state = state | {"advantage": (offset - slope @ w).T, "noise": noise}
        return state, {"td_error": noise, "value": value.mean()}

    def result(self, state: Any) -> Any:
        return state

    @jax.jit
    @jax.default_matmul_precision("highest")
    def _prepare(
        self, key: PRNGKeyArray, train: Transitions, cases: Cases, tiles: Tiles
    ) -> tuple[Any, Inputs]:
        config, actions = self.config, train.allowed.shape[1]
        full = self._basis(key, cases.inputs.shape[1], train.features.shape[1], actions)
        basis = self._trimmed(full, train)
        waves = len(basis["phase"])

        def add(sums: list[Array], tile: Tiles) -> tuple[list[Array], None]:
            now = expand(basis, cases.inputs[tile.rows]) * tile.real[:, None]
            after = expand(basis, cases.inputs[tile.rows + 1])
            change = now - train.discount[tile.rows, None] * after
            terms = now.T @ now, now.T @ change, train.reward[tile.rows] @ now
            pairs = zip(sums, terms, strict=True)
            return [total.at[tile.action].add(term) for total, term in pairs], None

        zeros = jnp.zeros((actions, waves, waves))
        by_action, _ = jax.lax.scan(add, [zeros, zeros, zeros[:, 0]], tiles)
        gram, temporal, reward_sum = (sums.sum(axis=0) for sums in by_action)
        identity = jnp.diag(gram).mean() * jnp.eye(waves)

        def regress(own: list[Array]) -> tuple[Array, Array]:
            prior = config.shrinkage * gram + config.ridge * identity
            factor = cho_factor(own[0] + prior)
            return cho_solve(factor, own[2]), cho_solve(factor, own[1])

        solver = lu_factor(temporal + VALUE_RIDGE * identity)
        inputs = Inputs(
            train, cases, tiles, solver, reward_sum, *jax.lax.map(regress, by_action)
        )
        advantage = jnp.zeros((waves, actions))
        return {"basis": full, "advantage": advantage, "noise": jnp.ones(())}, inputs

    def _trimmed(self, basis: Basis, train: Transitions) -> Basis:
        """Less the inputs that no wave reads, which can be most of them."""
        if self.config.memory_waves:
            return basis
        present = train.features.shape[1] - train.allowed.shape[1]
        return {**basis, "frequency": basis["frequency"][:present]}

    def _basis(self, key: PRNGKeyArray, inputs: int, own: int, actions: int) -> Basis:
        """The inputs are [last values and mask, previous action, memory]."""
        config = self.config
        sharp_key, smooth_key = jax.random.split(key)
        index = np.arange(inputs)
        present, memory = index < own - actions, index >= own
        previous = ~present & ~memory
        spread = present / np.sqrt(present.sum())
        smooth = spread + previous + memory / np.sqrt(max(memory.sum(), 1))
        counts = np.array([config.waves, config.memory_waves])
        share = min(1, np.sqrt(MAX_CELLS / actions) / counts.sum())
        sharp_waves, smooth_waves = np.ceil(share * counts).astype(int)
        return join(
            constant_basis(inputs),
            random_basis(sharp_key, config.sharpness * spread, sharp_waves),
            random_basis(smooth_key, smooth, smooth_waves, config.memory_amplitude),
        )


def advantages(state: Any, cases: Cases) -> Values:
    return _apply(state["basis"], cases.inputs, state["advantage"])


def _apply(basis: Basis, inputs: Float[Array, "row input"], weights: Array) -> Array:
    at_once = TILE * by_device(cpu=1, accelerator=ACCELERATOR_TILES)
    return jax.lax.map(
        lambda row: expand(basis, row) @ weights, inputs, batch_size=at_once
    )


def _tiles(action: np.ndarray, complete: np.ndarray) -> Tiles:
    groups = [np.flatnonzero(complete & (action == a)) for a in range(action.max() + 1)]
    padded = [np.pad(g, (0, -len(g) % TILE), constant_values=-1) for g in groups]
    rows = np.concatenate(padded).reshape(-1, TILE)
    return Tiles(*jax.device_put((rows.clip(0), rows >= 0, action[rows[:, 0]])))
