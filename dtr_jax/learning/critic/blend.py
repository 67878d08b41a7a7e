"""Weigh the critics by how well each foresees TD errors on validation stays.

The kernel critic can tell many small groups of patients apart, and the neural ones
can find a smooth pattern among many features. Which of these pays depends on the data.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from dtr_jax.learning.critic.cases import Casebook, Cases
from dtr_jax.learning.critic.config import CriticConfig
from dtr_jax.learning.critic.kernel import KernelCritic, advantages
from dtr_jax.learning.critic.neural import NeuralCritic
from dtr_jax.learning.critic.rehearsal import Rehearsal
from dtr_jax.learning.guide import Guide
from dtr_jax.learning.instant import Instant
from dtr_jax.learning.stage import Metrics, Results, Stage
from dtr_jax.learning.training_data import TrainingData, Transitions
from dtr_jax.policy.heads import pick

# For the coefficients of the kernel, the bold, the modest and the rehearsed critic.
PRIOR_MEAN, PRIOR_SD = np.array([0.3, 0, 0.5, 0.3]), 0.3


class Fitted(NamedTuple):
    kernel: Any
    neural: Any
    rehearsed: Any  # None if there was no rehearsal.

    @classmethod
    def of(cls, results: Results) -> "Fitted":
        rehearsed = results.get(Critic.name, {}).get("rehearsed")
        return cls(results[KernelCritic.name], results[NeuralCritic.name], rehearsed)


@dataclass(frozen=True)
class Critic(Instant):
    config: CriticConfig
    casebook: Casebook
    name = "critic"

    @property
    def stages(self) -> list[Stage]:
        """All that follows the behaviour model and comes before `guides`."""
        return [KernelCritic(self.config, self.casebook), self._neural, self]

    def init(
        self, key: PRNGKeyArray, data: TrainingData, results: Results
    ) -> tuple[Any, None]:
        fitted, found = Fitted.of(results), {}
        if self._rehearsal.suits(data):
            found["rehearsed"] = self._rehearsal.learn(key, data, results)
        fitted = fitted._replace(**found)
        cases = self.casebook.cases(data, results)[1]
        foreseen, error, noise = jax.device_get(
            self._evidence(fitted, cases, data.transitions[1])
        )
        shares = shares_of(foreseen / noise, error / noise, self.config.emphasis)
        return found | {"shares": shares, "noise": noise}, None

    def describe(self, state: Any) -> Metrics:
        names = "kernel_share", "bold_share", "modest_share", "rehearsed_share"
        return dict(zip(names, state["shares"], strict=False))

    def guides(self, data: TrainingData, results: Results) -> list[Guide]:
        """The fitted critic's view of the training and the validation rows."""
        parts = self.casebook.cases(data, results)
        return [self._judge(results[self.name], Fitted.of(results), p) for p in parts]

    @property
    def _neural(self) -> NeuralCritic:
        return NeuralCritic(self.config, self.casebook)

    @property
    def _rehearsal(self) -> Rehearsal:
        return Rehearsal(self.config, self.casebook)

    @jax.jit
    def _evidence(
        self, fitted: Fitted, cases: Cases, rows: Transitions
    ) -> tuple[Array, Array, Array]:
        """Each critic's advantage for the logged action, the TD errors of the network
        whose errors are smaller, and their size."""

        def errors(q: Array, noise: Array) -> Array:
            after = jnp.roll(self._neural.worth(q, cases, noise), -1)
            value = (jnp.exp(cases.log_behaviour) * q).sum(axis=1)
            return rows.complete * (rows.reward + rows.discount * after - value)

        noise = fitted.neural["noise"]
        error = jax.vmap(errors)(self._neural.q(fitted.neural, cases), noise)
        held_out = jnp.sqrt(jnp.square(error).sum(axis=1) / rows.complete.sum().clip(1))
        better = held_out.argmin()
        foreseen = rows.complete * pick(self._opinions(fitted, cases), rows.action)
        return foreseen, error[better], jnp.maximum(noise, held_out)[better]

    @jax.jit
    def _judge(self, blend: Any, fitted: Fitted, cases: Cases) -> Guide:
        advantage = jnp.tensordot(blend["shares"], self._opinions(fitted, cases), 1)
        return cases.judge(advantage, blend["noise"], self.config)

    def _opinions(
        self, fitted: Fitted, cases: Cases
    ) -> Float[Array, "critic row action"]:
        usual = jnp.exp(cases.log_behaviour - cases.log_behaviour.max(1, keepdims=True))
        trust = usual / (usual + self.config.doubt + 1e-30)
        kernel = trust * advantages(fitted.kernel, cases)
        opinions = [kernel, *self._neural.advantages(fitted.neural, cases)]
        if fitted.rehearsed:
            opinions.append(self._rehearsal.advantage(fitted.rehearsed, cases))
        return cases.centre(jnp.stack(opinions))


def shares_of(
    foreseen: Float[np.ndarray, "critic row"],
    error: Float[np.ndarray, " row"],
    emphasis: float = 1,
) -> Float[np.ndarray, " critic"]:
    """The likeliest coefficients above 0 under unit noise, the first of them times
    `emphasis`, scaled to a sum of 1."""
    from scipy.optimize import nnls  # Slow to load, and advice does without it.

    prior = PRIOR_MEAN[: len(foreseen)]
    design = np.vstack([foreseen.T, np.eye(len(foreseen)) / PRIOR_SD])
    weights, _ = nnls(design, np.append(error, prior / PRIOR_SD))
    weights[0] *= emphasis
    weights += 1e-6 * prior  # If the evidence is against them all.
    return (weights / weights.sum()).astype(np.float32)
