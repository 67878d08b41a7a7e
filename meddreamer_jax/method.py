"""MedDreamer as a method: its presets, stages and policy."""

from dataclasses import replace
from typing import Any

from dtr_jax.learning.behaviour import Behaviour, BehaviourConfig, rules_with_support
from dtr_jax.learning.critic import THOROUGH, Critic, CriticConfig
from dtr_jax.learning.stage import Method, Results, Stage
from dtr_jax.learning.training_data import Problem
from dtr_jax.policy.heads import Head
from dtr_jax.policy.policy import Policy
from meddreamer_jax.ablations import ablations
from meddreamer_jax.config import (
    MedDreamerConfig,
    NetworkConfig,
    PhaseConfig,
    WorldConfig,
)
from meddreamer_jax.filtering import RecurrentCasebook
from meddreamer_jax.networks import StateHead
from meddreamer_jax.notes import Scribe
from meddreamer_jax.simulator import DreamWorld
from meddreamer_jax.trackers import Filter


def stages(config: MedDreamerConfig) -> list[Stage]:
    # These load distrax, a second's wait that `predict` and `evaluate` can do without.
    from meddreamer_jax.phases import Exploration, Grounding, Regrounding
    from meddreamer_jax.world_stage import WorldStage

    casebook = RecurrentCasebook(config.support, history=True, network=config.network)
    critic = Critic(config.critic, casebook)
    anchored = config.phase1.anchor_weight or config.phase2.anchor_weight
    second = Regrounding if config.ground_twice else Exploration
    return [
        WorldStage(config.world, config.network),
        *([Behaviour(config.behaviour)] if anchored or config.support else []),
        *(critic.stages if anchored else []),
        Grounding(config.phase1, config.network, critic, config.history),
        second(config.phase2, config.network, critic, config.history),
    ]


def policy(config: MedDreamerConfig, problem: Problem, results: Results) -> Policy:
    actor = (results.get("phase2") or results["phase1"])["actor"]
    return policy_of(actor, config.network, config.support, problem, results)


def policy_of(
    actor: Any,
    network: NetworkConfig,
    support: float,
    problem: Problem,
    results: Results,
) -> Policy:
    informed = "notes" in actor
    scribe = Scribe.of(problem, results["scaler"]) if informed else None
    tracker = Filter.of(network, results, scribe)
    head = StateHead(tracker.model.config, problem.num_actions, informed=informed)
    return Policy(
        tracker,
        Head(head, actor),
        rules_with_support(problem, results, support),
    )


def world(config: MedDreamerConfig, problem: Problem, results: Results) -> DreamWorld:
    return DreamWorld.of(config.network, problem, results)


_SMALL = NetworkConfig(
    embedding=8,
    pairs="pooled",
    recurrent=64,
    categoricals=16,
    classes=16,
    units=128,
    bins=63,
    carry_forward=True,
)
_ANCHORED = PhaseConfig(anneal=True, anchor_weight=1.0)

PRESETS = {
    "default": MedDreamerConfig(
        network=_SMALL,
        world=WorldConfig(
            steps=3000,
            batch_size=32,
            length=16,
            learning_rate=3e-3,
            anneal=True,
            free_nats=12,  # With 3, the state blurs the readings that doses follow.
        ),
        phase1=replace(
            _ANCHORED, steps=3000, batch_size=16, horizon=10, learning_rate=3e-3
        ),
        phase2=replace(
            _ANCHORED, steps=300, batch_size=8, length=16, learning_rate=1e-4
        ),
        history=True,
        support=0.015,
        critic=THOROUGH,
    ),
    "quick": MedDreamerConfig(
        network=replace(_SMALL, recurrent=32, categoricals=8, units=64, layers=1),
        world=WorldConfig(
            steps=600, batch_size=32, length=8, learning_rate=1e-2, anneal=True
        ),
        phase1=replace(
            _ANCHORED, steps=600, batch_size=8, horizon=10, learning_rate=1e-2
        ),
        phase2=replace(_ANCHORED, steps=50, batch_size=8, length=8, learning_rate=1e-4),
        history=True,
        support=0.03,
        behaviour=BehaviourConfig(steps=1500, batch_size=256),
        critic=CriticConfig(waves=384, steps=3000),
    ),
    "paper": MedDreamerConfig(),
}

MEDDREAMER = Method(
    presets=PRESETS | ablations(PRESETS), stages=stages, policy=policy, lends=world
)
