"""Two small, smooth networks, each learning the value of its own cautious policy.

    Q(s, a) = V(s) + A(s, a) - sum_b behaviour(b|s) A(s, b)

So centred, A takes no credit for whatever V gets wrong, and shrinking it towards 0
makes an action look like the logged care, neither better nor worse. The bold network
shrinks little, which suits strong effects; the modest one suits noisy records.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, PRNGKeyArray

from dtr_jax.learning.critic.cases import Casebook, Cases, Values
from dtr_jax.learning.critic.config import CriticConfig
from dtr_jax.learning.networks import Fitting, silu_layers
from dtr_jax.learning.stage import Metrics, Results, Stage
from dtr_jax.learning.td import TDState, td_step
from dtr_jax.learning.training_data import TrainingData, Transitions
from dtr_jax.policy.heads import Head
from dtr_jax.policy.history import scaled_doses
from dtr_jax.policy.tracking import take

ADVANTAGE_SCALE = 0.3
OWN_SCALE, SHARED_SCALE = 0.3, 0.5
AMPLE_ROWS = 80_000  # With fewer, both grow.
NOISE_RATE = 0.01  # Of the running mean of the TD error's size.


Code = Float[Array | np.ndarray, "term action"]


def action_code(doses: Float[np.ndarray, "action treatment"]) -> Code:
    """The terms of an advantage: one for each action, one for each treatment's level,
    and a quadratic in the doses. So a rare action learns from those like it."""
    actions, treatments = doses.shape
    own = np.eye(actions, dtype=np.float32)
    if treatments == actions:  # Nothing says which are alike.
        return own
    levels = [dose == np.unique(dose)[:, None] for dose in doses.T]
    first, second = np.triu_indices(treatments)
    shared = np.vstack([*levels, doses.T, (doses[:, first] * doses[:, second]).T])
    return np.vstack([OWN_SCALE * own, SHARED_SCALE * shared])


class QNetwork(nn.Module):
    hidden: tuple[int, ...]
    code: Code

    @nn.compact
    def __call__(self, cases: Cases) -> Values:
        x = silu_layers(cases.inputs, self.hidden)
        x = nn.Dense(1 + len(self.code), kernel_init=nn.initializers.zeros)(x)
        return x[..., :1] + ADVANTAGE_SCALE * cases.centre(x[..., 1:] @ self.code)


class NeuralState(NamedTuple):
    """Of one network. The stage stacks them: bold, then modest, for each copy."""

    td: TDState
    noise: Float[Array, ""]
    code: Code


@dataclass(frozen=True)
class NeuralCritic(Stage):
    config: CriticConfig
    casebook: Casebook
    name = "neural_critic"
    # Times the config's `modesty` and `weight_decay`, for the bold and the modest one.
    restraints = np.array([[1, 1], [10, 2.5]], np.float32)

    @property
    def steps(self) -> int:
        return self.config.steps

    def init(
        self, key: PRNGKeyArray, data: TrainingData, results: Results
    ) -> tuple[NeuralState, Any]:
        rows: Any = self.rows(data, results)
        code = action_code(scaled_doses(data.train.task, data.train.num_actions))
        return self._start(key, code, rows.features), rows

    def rows(self, data: TrainingData, results: Results) -> Transitions:
        """Their features are `Cases`."""
        cases: Any = self.casebook.cases(data, results)[0]
        return data.transitions[0]._replace(features=cases)

    def step(
        self, key: PRNGKeyArray, state: NeuralState, inputs: Any
    ) -> tuple[NeuralState, Metrics]:
        copies = self.config.copies
        rows = inputs.sample(key, copies * self.config.batch_size).reshape(copies, -1)
        scarcity = max(1, AMPLE_ROWS / len(inputs.action)) ** np.array([0.5, 0.25], "f")
        pair = jax.vmap(self._update, (0, 0, None, None))
        update = jax.vmap(pair, (0, None, None, 0))
        pairs = jax.tree.map(lambda x: x.reshape(copies, -1, *x.shape[1:]), state)
        pairs, metrics = update(pairs, self.restraints * scarcity, inputs, rows)
        state = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), pairs)
        return state, jax.tree.map(jnp.mean, metrics)

    def result(self, state: NeuralState) -> Any:
        return {"params": state.td.slow, "noise": state.noise, "code": state.code}

    def q(self, result: Any, cases: Cases) -> Float[Array, "network row action"]:
        def of(one: Any) -> Any:
            network = QNetwork(self.config.hidden, one["code"], parent=None)
            return Head(network, one["params"])(cases)

        return jax.vmap(of)(result)

    def advantages(self, result: Any, cases: Cases) -> Float[Array, "kind row action"]:
        """The bold and the modest opinion. Each is lowered where its copies differ."""
        found = cases.centre(self.q(result, cases))
        copies = found.reshape(-1, len(self.restraints), *found.shape[1:])
        return copies.mean(axis=0) - self.config.pessimism * copies.std(axis=0)

    def worth(self, q: Values, cases: Cases, noise: Array) -> Float[Array, " row"]:
        """The mean of `q` under the policy that it favours."""
        policy = cases.judge(cases.centre(q), noise, self.config).target()
        return (policy * q).sum(axis=1)

    @jax.jit
    def _start(self, key: PRNGKeyArray, code: Code, cases: Cases) -> NeuralState:
        def one(key: PRNGKeyArray) -> NeuralState:
            params = QNetwork(self.config.hidden, code).init(key, cases)["params"]
            td = TDState(Fitting.start(params), params)
            return NeuralState(td, jnp.ones(()), code)

        return jax.vmap(one)(
            jax.random.split(key, self.config.copies * len(self.restraints))
        )

    def _update(
        self, state: NeuralState, restraint: Any, inputs: Any, rows: Array
    ) -> tuple[NeuralState, Metrics]:
        config = self.config
        now, after = (take(inputs.features, index) for index in (rows, rows + 1))

        def penalty(q: Values, batch: Transitions) -> Array:
            sizes = now.allowed * jnp.square(now.centre(q))
            return restraint[0] * config.modesty * sizes.sum(axis=1).mean()

        rate = state.td.online.annealed(config.learning_rate, self.steps)
        online = state.td.online.decay(restraint[1] * rate * config.weight_decay)
        td, metrics = td_step(
            state.td._replace(online=online),
            inputs,
            rows,
            network=QNetwork(config.hidden, state.code),
            next_value=lambda _, slow: self.worth(slow, after, state.noise),
            penalty=penalty,
            learning_rate=rate,
            slow_rate=config.slow_rate,
        )
        size = jnp.sqrt(2 * metrics["td_loss"]) + 1e-6
        noise = state.noise + NOISE_RATE * (size - state.noise)
        return state._replace(td=td, noise=noise), metrics
