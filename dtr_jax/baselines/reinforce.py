"""MBRL-BNN: clone the logged care, then run REINFORCE inside a Bayesian model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dtr_jax.baselines.bayesian_model import (
    BayesianModel,
    Forecast,
    Layout,
    ModelConfig,
    draw_weights,
)
from dtr_jax.baselines.common import Descending, state_value
from dtr_jax.baselines.policy_gradient import (
    ACTOR,
    ActorConfig,
    ActorCritic,
    Experience,
    improve,
)
from dtr_jax.learning.behaviour import Behaviour
from dtr_jax.learning.dials import Dial
from dtr_jax.learning.networks import Fitting, mlp_head
from dtr_jax.learning.returns import lambda_returns
from dtr_jax.learning.splitting import split
from dtr_jax.learning.stage import Metrics, Results, Stage
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.policy.heads import log_probabilities
from dtr_jax.policy.rules import Constraints, supported
from dtr_jax.policy.tracking import rows_of, take, track
from dtr_jax.settings import require


@dataclass(frozen=True, kw_only=True)
class ReinforceConfig(ActorConfig):
    """The actor has the behaviour model's shape; `hidden` is that of its values."""

    horizon: int = 10
    mixing: Dial = 1.0  # The lambda of the returns.
    model: ModelConfig = ModelConfig()

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, 1, 1000, "horizon")
        require(self, 0, 1, "mixing")


class Patient(NamedTuple):
    features: Float[Array, "*row input"]
    previous_action: Int[Array, "*row"]
    # Each rule's feature in raw units, which moves as the model moves its z-score.
    watched: Float[Array, "*row rule"]
    seen: Bool[Array, "*row rule"]


class Dream(NamedTuple):
    starts: Patient
    posterior: Any
    layout: Layout
    behaviour: Any
    constraints: Constraints
    unit: Float[Array, " rule"]  # The s.d. of each rule's feature.
    discount: Float[Array, ""]


@dataclass(frozen=True)
class Reinforce(Descending):
    config: ReinforceConfig
    name = ACTOR
    gives_policy = True

    def init(
        self, key: PRNGKeyArray, data: TrainingData, results: Results
    ) -> tuple[ActorCritic, Dream]:
        train, clone = data.transitions[0], results[Behaviour.name]
        rules, rows = data.problem.hard_rules(data.scaler), rows_of(data.train)
        ruling, gain = (
            track(rules, rows),
            data.scaler["gain"][rules.constraints.feature],
        )
        previous = jnp.asarray(rows.previous_action)
        dream: Any = (
            Patient(train.features, previous, ruling.value, ~ruling.unchecked),
            results[BayesianModel.name],
            Layout.of(results, data.problem.num_actions),
            clone,
            rules.constraints,
            1 / np.where(gain > 0, gain, np.inf),
            np.float32(data.train.task.discount),
        )
        value = self.config.start(key, train.features[0], 1)
        return ActorCritic(Fitting.start(clone), value), Dream(*dream)

    def step(
        self, key: PRNGKeyArray, state: ActorCritic, inputs: Dream
    ) -> tuple[ActorCritic, Metrics]:
        return improve(state, self.imagine(key, state, inputs), self.config)

    def imagine(
        self, key: PRNGKeyArray, state: ActorCritic, dream: Dream
    ) -> Experience:
        """Rollouts from real states, all under one draw of the model's weights."""
        config, layout, rules = self.config, dream.layout, dream.constraints
        rows_key, weights_key, key = jax.random.split(key, 3)
        weights = draw_weights(weights_key, dream.posterior)

        def decide(patient: Patient, key: PRNGKeyArray) -> tuple[Patient, Any]:
            action_key, model_key = jax.random.split(key)
            now, previous_action, watched, seen = patient
            ruling = jax.vmap(rules.judge)(watched, seen, previous_action)
            usual, breaks = mlp_head(dream.behaviour)(now), rules.soft_breaks(ruling)
            allowed = supported(usual, ruling.allowed, config.support, breaks)
            logits = log_probabilities(mlp_head(state.actor.params)(now), allowed)
            action = jax.random.categorical(action_key, logits)
            forecast = Forecast.of(weights, now, action, layout)
            after = forecast.next_features(model_key, now, action, layout)
            watched += (after - now)[:, rules.feature] * dream.unit
            ahead = state_value(state.value.params, after)
            outcome = forecast.reward, dream.discount * forecast.goes_on, ahead
            return Patient(after, action, watched, seen), (
                now,
                allowed,
                action,
                outcome,
            )

        count = len(dream.starts.features)
        rows = split(jax.random.randint(rows_key, (config.batch_size,), 0, count))
        _, (features, allowed, action, outcome) = jax.lax.scan(
            decide, take(dream.starts, rows), jax.random.split(key, config.horizon)
        )
        # A rollout ends where it reaches a state in which the rules clash.
        lasts = jnp.roll(outcome[1], 1, axis=0).at[0].set(1) * allowed.any(axis=-1)
        target = lambda_returns(*outcome, config.mixing)
        return Experience(features, allowed, action, target, lasts.cumprod(axis=0))

    def result(self, state: ActorCritic) -> Any:
        return state.actor.params


def stages(config: ReinforceConfig) -> list[Stage]:
    return [Behaviour(config.behaviour), BayesianModel(config.model), Reinforce(config)]
