"""DreamerV3, one of MedDreamer's baselines: its config, presets, stages and policy."""

from dataclasses import dataclass, replace

from dtr_jax.learning.behaviour import Behaviour, BehaviourConfig
from dtr_jax.learning.dials import Dial
from dtr_jax.learning.masking import Maskable
from dtr_jax.learning.presets import changed
from dtr_jax.learning.stage import Method, Results, Stage
from dtr_jax.learning.training_data import Problem
from dtr_jax.policy.policy import Policy
from dtr_jax.settings import require
from meddreamer_jax import method as meddreamer
from meddreamer_jax.ablations import NO_AFI
from meddreamer_jax.config import NetworkConfig, PhaseConfig, WorldConfig
from meddreamer_jax.simulator import DreamWorld


@dataclass(frozen=True, kw_only=True)
class ActorConfig:
    """It takes one step with each of the world model's, and anneals if that does."""

    starts: int = 3200  # Drawn at each step from the world model's batch.
    learning_rate: Dial = 3e-5
    horizon: int = PhaseConfig.horizon
    mixing: Dial = PhaseConfig.mixing
    entropy_weight: Dial = PhaseConfig.entropy_weight
    slow_rate: Dial = PhaseConfig.slow_rate

    def __post_init__(self) -> None:
        require(self, 1, 1e5, "starts")
        require(self, 1, 1000, "horizon")
        self.beside(WorldConfig())  # Checks the rest.

    def beside(self, world: WorldConfig) -> PhaseConfig:
        return PhaseConfig(
            steps=world.steps,
            anneal=world.anneal,
            batch_size=self.starts,
            length=1,
            learning_rate=self.learning_rate,
            horizon=self.horizon,
            mixing=self.mixing,
            entropy_weight=self.entropy_weight,
            slow_rate=self.slow_rate,
            normalise_returns=True,
        )


@dataclass(frozen=True, kw_only=True)
class DreamerConfig(Maskable):
    network: NetworkConfig = NetworkConfig(afi=False, carry_forward=True)
    world: WorldConfig = WorldConfig(free_nats=1.0)
    actor: ActorConfig = ActorConfig()
    support: float = 0.0  # The support rule's fraction; 0 turns the rule off.
    behaviour: BehaviourConfig = BehaviourConfig()

    def __post_init__(self) -> None:
        require(self, 0, 1, "support")


def stages(config: DreamerConfig) -> list[Stage]:
    # These load distrax, which `predict` and `evaluate` can do without.
    from meddreamer_jax.joint import Joint
    from meddreamer_jax.phases import Exploration
    from meddreamer_jax.world_stage import WorldStage

    return [
        *([Behaviour(config.behaviour)] if config.support else []),
        Joint(
            WorldStage(config.world, config.network),
            Exploration(config.actor.beside(config.world), config.network),
        ),
    ]


def policy(config: DreamerConfig, problem: Problem, results: Results) -> Policy:
    results = results | results["joint"]
    return meddreamer.policy_of(
        results["actor"], config.network, config.support, problem, results
    )


def world(config: DreamerConfig, problem: Problem, results: Results) -> DreamWorld:
    return DreamWorld.of(config.network, problem, results | results["joint"])


def _sized_like(preset: str, steps: int, actor: ActorConfig) -> DreamerConfig:
    base = changed(meddreamer.PRESETS[preset], NO_AFI)
    return DreamerConfig(
        network=base.network,
        world=replace(base.world, steps=steps),
        actor=actor,
        support=0.1,
        behaviour=base.behaviour,
    )


_ACTOR = ActorConfig(starts=128, learning_rate=1e-3)

DREAMER_V3 = Method(
    presets={
        "default": _sized_like("default", 4000, _ACTOR),
        "quick": _sized_like(
            "quick", 600, replace(_ACTOR, starts=64, learning_rate=3e-3)
        ),
        "paper": DreamerConfig(),
    },
    stages=stages,
    policy=policy,
    lends=world,
)
