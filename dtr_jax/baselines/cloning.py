"""Policies that seek no reward: random choice, and copies of the logged care."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import PRNGKeyArray

from dtr_jax.learning.behaviour import Behaviour, BehaviourConfig
from dtr_jax.learning.instant import Instant
from dtr_jax.learning.masking import Maskable
from dtr_jax.learning.networks import mlp_head
from dtr_jax.learning.stage import Results
from dtr_jax.learning.training_data import Problem, TrainingData
from dtr_jax.policy.policy import Policy


@dataclass(frozen=True, kw_only=True)
class CloningConfig(BehaviourConfig, Maskable):
    greedy: bool = False  # Take the likeliest action, in place of drawing one.


@dataclass(frozen=True, kw_only=True)
class LogisticConfig(CloningConfig):
    hidden: tuple[()] = ()
    needs_hidden = False


@dataclass(frozen=True)
class Indifference(Instant):
    """A linear model whose weights are all 0."""

    name = "indifference"

    def init(
        self, key: PRNGKeyArray, data: TrainingData, results: Results
    ) -> tuple[Any, None]:
        inputs = data.transitions[0].features.shape[1]
        kernel = np.zeros((inputs, data.problem.num_actions), np.float32)
        return {"layer0": {"kernel": kernel, "bias": kernel[0]}}, None


def random_policy(config: Maskable, problem: Problem, results: Results) -> Policy:
    return _policy(Indifference.name, problem, results, greedy=False)


def cloned_policy(config: CloningConfig, problem: Problem, results: Results) -> Policy:
    return _policy(Behaviour.name, problem, results, config.greedy)


def _policy(stage: str, problem: Problem, results: Results, greedy: bool) -> Policy:
    rules = problem.hard_rules(results["scaler"])
    return Policy(rules.history, mlp_head(results[stage]), rules, greedy)
