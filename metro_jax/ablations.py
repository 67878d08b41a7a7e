"""METRO-RL less one part, as presets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jaxtyping import PRNGKeyArray

from dtr_jax.learning.instant import Instant
from dtr_jax.learning.networks import init_params, mlp_like
from dtr_jax.learning.presets import ablations_of
from dtr_jax.learning.stage import Results
from dtr_jax.learning.training_data import TrainingData
from metro_jax.search import Search, clone_of

CHANGES: dict[str, dict[str, Any]] = {
    "no-de": {"search.generations": 0, "search.start": "random"},
    "no-dqn": {"refinement.steps": 0},
    "no-kernel": {"similarity.clusters": 1},
    "no-cql": {"refinement.cql_weight": 0.0},
    "no-severity": {"search.de.severity_gain": 0.0},
    "no-safety": {"masked": False},
}


def ablations(presets: Mapping[str, Any]) -> dict[str, Any]:
    return ablations_of(presets, lambda base: CHANGES)


@dataclass(frozen=True)
class NoSearch(Instant):
    """Stage 1 with no generations: one random network, or the clone."""

    start: str
    history: bool
    name = Search.name

    def init(
        self, key: PRNGKeyArray, data: TrainingData, results: Results
    ) -> tuple[Any, None]:
        clone = clone_of(data, results, self.history)
        if self.start == "clone":
            return clone, None
        return init_params(mlp_like(clone), key, clone["layer0"]["kernel"][:, 0]), None
