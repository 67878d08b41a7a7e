"""The behaviour model: how likely the logged care was to take each action."""

from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from dtr_jax.errors import InputError
from dtr_jax.learning.dials import Dial
from dtr_jax.learning.networks import MLP, Fitting, init_params, mlp_head
from dtr_jax.learning.stage import Metrics, Results, Stage
from dtr_jax.learning.training_data import Problem, TrainingData, Transitions
from dtr_jax.policy.heads import pick
from dtr_jax.policy.rules import Rules
from dtr_jax.settings import require

Inputs = tuple[Transitions, Transitions]


@dataclass(frozen=True, kw_only=True)
class BehaviourConfig:
    steps: int = 8000
    hidden: tuple[int, ...] = (64, 64)
    batch_size: int = 512
    learning_rate: Dial = 3e-3
    prior: Dial = 10.0  # The squared weights' charge, set against all rows' log loss.
    needs_hidden: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require(self, 1, 1e8, "steps", "batch_size")
        require(self, 0, 1, "learning_rate")
        require(self, 0, 1e6, "prior")
        require(self, 1, 8192, "hidden")
        if self.needs_hidden and not self.hidden:
            raise InputError("hidden is empty; give at least one layer's width")


@dataclass(frozen=True)
class Behaviour(Stage):
    """Maximum likelihood on the logged actions. The model is never masked."""

    config: BehaviourConfig
    name = "behaviour"

    @property
    def steps(self) -> int:
        return self.config.steps

    def init(
        self, key: PRNGKeyArray, data: TrainingData, results: Results
    ) -> tuple[Fitting, Inputs]:
        network = MLP(self.config.hidden, data.problem.num_actions)
        inputs = self.rows(data)
        return Fitting.start(init_params(network, key, inputs[0].features)), inputs

    def rows(self, data: TrainingData) -> Inputs:
        return data.transitions

    def step(
        self, key: PRNGKeyArray, state: Fitting, inputs: Inputs
    ) -> tuple[Fitting, Metrics]:
        train, _ = inputs
        rows = train.sample(key, self.config.batch_size)

        def loss(params: Any) -> tuple[Array, Metrics]:
            value = -log_likelihood(params, train.features[rows], train.action[rows])
            size = sum(jnp.square(layer["kernel"]).sum() for layer in params.values())
            charge = self.config.prior * size / len(train.action)
            return value.mean() + charge, {"loss": value.mean()}

        rate = state.annealed(self.config.learning_rate, self.steps)
        return state.descend(loss, rate)

    def result(self, state: Fitting) -> Any:
        return state.params

    def score(self, result: Any, inputs: Inputs) -> Float[Array, ""]:
        _, validation = inputs
        return log_likelihood(result, validation.features, validation.action).mean()


class Clone(Behaviour):
    """The same model on a lent world's features."""

    name = "clone"

    def rows(self, data: TrainingData) -> Inputs:
        return data.head_transitions(history=False)


def log_likelihood(params: Any, features: Array, action: Array) -> Float[Array, " row"]:
    return pick(jax.nn.log_softmax(mlp_head(params)(features)), action)


def rules_with_support(problem: Problem, results: Results, support: float) -> Rules:
    """The task's hard rules, then the support rule if `support` is above 0."""
    rules = problem.hard_rules(results["scaler"])
    if not support:
        return rules
    return rules.replace(behaviour=mlp_head(results[Behaviour.name]), support=support)
