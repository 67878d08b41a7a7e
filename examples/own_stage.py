"""A method with a stage of its own: regress each action's reward, and take the best.

It ignores what follows a step, so it suits stays of one decision. From this folder:

dtr train own_stage:MYOPIC DATA --out RUN --set steps=500
dtr evaluate RUN --method own_stage:MYOPIC
"""

from dataclasses import dataclass
from typing import Any

import jax

from dtr_jax.learning.dials import Dial
from dtr_jax.learning.networks import MLP, Fitting, init_params, mlp_head
from dtr_jax.learning.stage import Method, Metrics, Results, Stage
from dtr_jax.learning.training_data import Problem, TrainingData, Transitions
from dtr_jax.policy.heads import pick
from dtr_jax.policy.policy import Policy
from dtr_jax.policy.tracking import take

Inputs = tuple[Transitions, Transitions]  # The training and the validation rows.


@dataclass(frozen=True, kw_only=True)
class Config:
    steps: int = 1000
    learning_rate: Dial = 3e-3


def squared_error(params: Any, rows: Transitions) -> jax.Array:
    expected = pick(mlp_head(params)(rows.features), rows.action)
    return ((expected - rows.reward) ** 2).mean()


@dataclass(frozen=True)
class Regression(Stage):
    config: Config
    name = "regression"

    @property
    def steps(self) -> int:
        return self.config.steps

    def init(
        self, key: jax.Array, data: TrainingData, results: Results
    ) -> tuple[Fitting, Inputs]:
        network = MLP((64,), data.problem.num_actions)
        params = init_params(network, key, data.transitions[0].features)
        return Fitting.start(params), data.transitions

    def step(
        self, key: jax.Array, state: Fitting, inputs: Inputs
    ) -> tuple[Fitting, Metrics]:
        batch = take(inputs[0], inputs[0].sample(key, 256))
        loss, grads = jax.value_and_grad(squared_error)(state.params, batch)
        return state.update(grads, self.config.learning_rate), {"loss": loss}

    def result(self, state: Fitting) -> Any:
        return state.params

    def score(self, result: Any, inputs: Inputs) -> jax.Array:
        return -squared_error(result, inputs[1])


def policy(config: Config, problem: Problem, results: Results) -> Policy:
    rules = problem.hard_rules(results["scaler"])
    return Policy(rules.history, mlp_head(results[Regression.name]), rules)


MYOPIC = Method(
    presets={"default": Config()},
    stages=lambda config: [Regression(config)],
    policy=policy,
)
