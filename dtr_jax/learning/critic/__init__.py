"""The cautious critic that both methods lean on: three, fitted to logs and blended."""

from dtr_jax.learning.critic.blend import Critic
from dtr_jax.learning.critic.cases import Casebook
from dtr_jax.learning.critic.config import THOROUGH, CriticConfig

__all__ = ["THOROUGH", "Casebook", "Critic", "CriticConfig"]
