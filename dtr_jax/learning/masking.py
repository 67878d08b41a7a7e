"""The one switch that frees a method from its task's rules."""

from dataclasses import dataclass, replace
from typing import TypeVar

from dtr_jax.data.episodes import Episodes
from dtr_jax.learning.training_data import Problem

Posed = TypeVar("Posed", Episodes, Problem)


@dataclass(frozen=True, kw_only=True)
class Maskable:
    """A base for the configs that offer the switch. Any other is always bound."""

    masked: bool = True  # False trains and acts as if the task had no rules.


def is_masked(config: object) -> bool:
    return not isinstance(config, Maskable) or config.masked


def as_bound(config: object, posed: Posed) -> Posed:
    """`posed` with the rules that bind a method of this config: all, or none."""
    if is_masked(config):
        return posed
    return replace(posed, task=replace(posed.task, constraints=()))
