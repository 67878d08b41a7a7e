"""MedDreamer's settings. The fields default to the paper's sizes (Appendix C.4)."""

from dataclasses import dataclass
from typing import Literal

from dtr_jax.errors import InputError
from dtr_jax.learning.behaviour import BehaviourConfig
from dtr_jax.learning.critic import CriticConfig
from dtr_jax.learning.dials import Dial
from dtr_jax.learning.masking import Maskable
from dtr_jax.settings import added, require


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    embedding: int = 32  # k in the AFI module.
    # How products of features reach the encoder. "all" has weights for each pair,
    # and gives way to "pooled" (their sum) above 64 features.
    pairs: Literal["all", "pooled", "none"] = "all"
    recurrent: int = 256  # The GRU, and the hidden layers of the prior and posterior.
    categoricals: int = 32
    classes: int = 32
    units: int = 512  # Of the encoder and every head.
    layers: int = 2
    bins: int = 255
    # Show the encoder a feature's last value while it is not measured, instead of 0.
    carry_forward: bool = False
    # Of the hidden layers in training. Weights, losses and advice are always float32.
    dtype: Literal["float32", "bfloat16"] = "float32"
    afi: bool = True  # Without it, a dense layer reads the values alone.
    # With either of the last two, z is a vector of `categoricals` real numbers.
    latent: Literal["categorical", "gaussian", "deterministic"] = "categorical"

    def __post_init__(self) -> None:
        require(self, 1, 8192, "embedding", "recurrent", "units")
        require(self, 1, 128, "categoricals", "classes", "layers")
        if self.bins < 3 or self.bins % 2 == 0:
            raise InputError(f"bins is {self.bins}; use an odd number, 3 or more")


@dataclass(frozen=True, kw_only=True)
class Schedule:
    steps: int
    batch_size: int = 64
    length: int = 50
    learning_rate: Dial = 1e-4
    anneal: bool = False  # Lower the rate along a cosine.

    def __post_init__(self) -> None:
        require(self, 0, 1e8, "steps")
        require(self, 1, 1e5, "batch_size", "length")
        require(self, 0, 1, "learning_rate")


@dataclass(frozen=True, kw_only=True)
class WorldConfig(Schedule):
    steps: int = 10_000  # The paper gives no step counts.
    free_nats: Dial = 3.0  # As in the paper's text; its Eq. 9 prints 1.
    dynamics_weight: Dial = 0.5
    representation_weight: Dial = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, 1, 1e8, "steps")
        require(self, 0, 1e3, "free_nats", "dynamics_weight", "representation_weight")


@dataclass(frozen=True, kw_only=True)
class PhaseConfig(Schedule):
    steps: int = 2000
    horizon: int = 15  # Imagined steps. Phase 1 can do with none.
    mixing: Dial = 0.95  # Lambda.
    entropy_weight: Dial = 3e-4
    slow_rate: Dial = 0.02
    anchor_weight: float = 0.0  # Of the cross-entropy to the critic's target policy.
    starts_at_once: int = 0  # The size of phase 2's `vmap`; 0 follows the device.
    logged_rewards: bool = False  # On real steps, in place of the predicted ones.
    # Divide advantages by the running spread of the returns, as DreamerV3 does.
    normalise_returns: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self, 0, 1e10, "starts_at_once")
        require(self, 0, 1000, "horizon")
        require(self, 0, 1, "mixing", "slow_rate")
        require(self, 0, 1e3, "entropy_weight", "anchor_weight")


@dataclass(frozen=True, kw_only=True)
class MedDreamerConfig(Maskable):
    network: NetworkConfig = NetworkConfig()
    world: WorldConfig = WorldConfig()
    phase1: PhaseConfig = PhaseConfig(horizon=10)
    phase2: PhaseConfig = PhaseConfig(learning_rate=1e-5)
    history: bool = added(False)  # The actor also reads a summary of the stay so far.
    ground_twice: bool = False  # Phase 2 trains on trajectories like phase 1's.
    support: float = 0.0  # The support rule's fraction; 0 turns the rule off.
    behaviour: BehaviourConfig = BehaviourConfig()
    critic: CriticConfig = CriticConfig()

    def __post_init__(self) -> None:
        require(self, 0, 1, "support")
        if not (self.phase1.steps or self.phase2.steps):
            raise InputError("phase1.steps and phase2.steps are both 0; raise one")
        if not (self.phase2.horizon or self.ground_twice):
            raise InputError(
                "phase2.horizon is 0, and that phase only imagines; raise it, or "
                "skip the phase with phase2.steps = 0"
            )
