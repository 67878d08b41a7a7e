"""The critic's settings."""

from dataclasses import dataclass

from dtr_jax.learning.dials import Dial
from dtr_jax.settings import added, require


@dataclass(frozen=True, kw_only=True)
class CriticConfig:
    caution: Dial = 0.01  # The weight of log(behaviour) in an action's merit.
    temperature: Dial = 0.02

    # The kernel critic.
    rounds: int = 3
    waves: int = 1024  # On the last values and their mask.
    sharpness: Dial = 2.5  # Their frequencies' s.d., times the root of the inputs.
    memory_waves: int = 0  # Smoother ones, which also read history.
    memory_amplitude: Dial = 0.1
    shrinkage: Dial = 0.1
    ridge: Dial = 0.003
    # In the blend, its advantage counts by half for an action this rare, beside the
    # likeliest.
    doubt: Dial = 0.1
    # Multiplies its coefficient in the blend. Where it foresees anything, it ranks a
    # state's actions better than that coefficient says.
    emphasis: float = added(1.0)

    # The neural critics.
    steps: int = 6000  # Training on makes the policy bolder, and hardly better.
    copies: int = added(1)  # Of each, from other weights and on other batches.
    pessimism: Dial = added(1.0)  # An advantage is their mean, less this many s.d.
    hidden: tuple[int, ...] = (64, 64)
    batch_size: int = 256
    learning_rate: Dial = 4e-3
    slow_rate: Dial = 0.01
    weight_decay: Dial = 0.4
    modesty: Dial = 0.003  # The charge on the squared advantages of allowed actions.

    # Of a further network, on replays of the stays in a model of their dynamics.
    rehearsal_steps: int = added(0)

    def __post_init__(self) -> None:
        require(self, 1, 8192, "rounds", "waves", "hidden")
        require(self, 0, 8192, "memory_waves")
        require(self, 0, 1e3, "sharpness", "memory_amplitude", "shrinkage", "caution")
        require(self, 0, 1, "doubt")
        require(self, 0, 1e3, "emphasis")
        require(self, 1e-6, 1e3, "ridge", "temperature")
        require(self, 1, 1e8, "steps", "batch_size")
        require(self, 0, 1, "learning_rate", "slow_rate")
        require(self, 0, 10, "weight_decay", "modesty", "pessimism")
        require(self, 1, 64, "copies")
        require(self, 0, 1e8, "rehearsal_steps")


# For the `default` presets.
THOROUGH = CriticConfig(emphasis=4.0, copies=2, rehearsal_steps=6000)
