"""METRO-RL as a method: its config, presets, stages and policy."""

from dataclasses import dataclass, replace

from dtr_jax.errors import InputError
from dtr_jax.learning.behaviour import Behaviour, BehaviourConfig, Clone
from dtr_jax.learning.critic import THOROUGH, Casebook, Critic, CriticConfig
from dtr_jax.learning.masking import Maskable
from dtr_jax.learning.stage import Method, Results, Stage
from dtr_jax.learning.training_data import Problem
from dtr_jax.policy.policy import Policy
from dtr_jax.settings import require
from metro_jax.ablations import NoSearch, ablations
from metro_jax.evolution import DEConfig
from metro_jax.evosax_search import EvosaxSearch, find_strategy
from metro_jax.own_fitness import find_judge
from metro_jax.refinement import Refinement, RefinementConfig
from metro_jax.search import Search, SearchConfig, policy_of
from metro_jax.similarity import SimilarityConfig


@dataclass(frozen=True, kw_only=True)
class MetroConfig(Maskable):
    support: float = 0.03  # The support rule's fraction; 0 turns the rule off.
    history: bool = False  # The critic and the head read a summary of the stay so far.
    behaviour: BehaviourConfig = BehaviourConfig()
    critic: CriticConfig = CriticConfig()
    similarity: SimilarityConfig = SimilarityConfig()
    search: SearchConfig = SearchConfig()
    refinement: RefinementConfig = RefinementConfig()

    def __post_init__(self) -> None:
        require(self, 0, 1, "support")
        if self.search.world and not self.masked:
            raise InputError(
                "a borrowed world model keeps the task's rules; "
                "leave masked on, or search.world empty"
            )

    @property
    def casebook(self) -> Casebook:
        return Casebook(self.support, self.history)


def stages(config: MetroConfig) -> list[Stage]:
    search, critic = config.search, Critic(config.critic, config.casebook)
    # A misspelt name should stop training before it starts.
    if search.fitness:
        find_judge(search.fitness)
    if search.evosax:
        find_strategy(search.evosax)
    first = EvosaxSearch if search.evosax else Search
    return [
        Behaviour(config.behaviour),
        *([Clone(config.behaviour)] if search.world else []),
        *critic.stages,
        first(search, critic, config.similarity)
        if search.generations
        else NoSearch(search.start, config.history),
        Refinement(config.refinement, critic, config.similarity),
    ]


def policy(config: MetroConfig, problem: Problem, results: Results) -> Policy:
    # The value stream adds the same to every action, so the advantages decide.
    refined = results.get(Refinement.name)
    params = refined["advantage"] if refined else results[Search.name]
    return policy_of(params, problem, results, config.casebook)


PRESETS = {
    "default": MetroConfig(
        history=True,
        support=0.015,
        critic=THOROUGH,
        search=SearchConfig(states=4096, de=replace(SearchConfig.de, finalists=0.2)),
    ),
    "quick": MetroConfig(
        history=True,
        behaviour=BehaviourConfig(steps=1500, batch_size=256),
        critic=CriticConfig(waves=384, steps=3000),
        search=SearchConfig(generations=20, population_size=20, states=2048),
        refinement=RefinementConfig(steps=4000),
    ),
    "paper": MetroConfig(
        support=0,
        similarity=SimilarityConfig(steps=12),
        search=SearchConfig(states=44_400, start="random", de=DEConfig(rescore=False)),
        refinement=RefinementConfig(
            learning_rate=3e-4, cql_weight=0.1, anchor_weight=0, advantage_scale=1
        ),
    ),
}

METRO = Method(
    presets=PRESETS | ablations(PRESETS),
    stages=stages,
    policy=policy,
    borrows=lambda config: config.search.world,
)
