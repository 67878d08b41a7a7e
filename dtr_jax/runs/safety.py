"""Binds every method, a user's own included, to its task's rules."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from dtr_jax.data.task import Task
from dtr_jax.errors import InputError
from dtr_jax.learning.masking import as_bound
from dtr_jax.learning.pricing import Pricing
from dtr_jax.learning.stage import Method, Results, Stage
from dtr_jax.learning.training_data import Problem
from dtr_jax.policy.policy import Policy
from dtr_jax.policy.rules import Constraints


def bound_stages(method: Method, config: Any, problem: Problem) -> list[Stage]:
    """The method's stages, then one that sets the soft rules' prices."""
    stages = list(method.stages(config))
    if as_bound(config, problem).task.soft_rules:
        stages.append(Pricing(partial(bound_policy, method, config, problem)))
    names = [stage.name for stage in stages if stage.steps]
    for stage in stages:
        if stage.steps < 0:
            raise InputError(
                f"stage '{stage.name}' has {stage.steps} steps; use 0 or more"
            )
        if names.count(stage.name) > 1:
            raise InputError(f"two stages are named '{stage.name}'; rename one")
    return stages


def bound_policy(
    method: Method, config: Any, problem: Problem, results: Results
) -> Policy:
    problem = as_bound(config, problem)
    try:
        policy = method.policy(config, problem, results)
    except KeyError as error:
        raise InputError(
            f"the method's policy asks for {error}, and the run's results are "
            f"{', '.join(results)}; check that each stage has steps"
        ) from error
    rules = policy.rules.replace(
        constraints=Constraints.of(problem.task, problem.features, problem.num_actions),
        prices=None,
    )
    if Pricing.name in results:
        price = results[Pricing.name]["price"]
        rules = rules.replace(prices=problem.free_prices()._replace(price=price))
    return policy.replace(rules=rules)


def describe_soft_rules(task: Task, results: Results, greedy: bool) -> Iterator[str]:
    for index, rule in enumerate(task.soft_rules):
        yield (
            f"'{rule.name}' is broken in an estimated "
            f"{results[Pricing.name]['share'][index]:.1%} of the policy's decisions; "
            f"its limit is {rule.limit:.1%}"
        )
    if task.soft_rules and not greedy:
        yield (
            "those shares hold if actions are drawn with the advised probabilities; "
            "always taking the most probable one may break a rule far more often"
        )
