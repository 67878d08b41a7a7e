"""Each baseline's presets. docs/baselines.md says where the values come from."""

from dataclasses import replace
from typing import Any

from dtr_jax.baselines import (
    a2c,
    cloning,
    critics,
    iql,
    policy_gradient,
    q_learning,
    record_model,
    reinforce,
)
from dtr_jax.baselines.bayesian_model import ModelConfig
from dtr_jax.baselines.cloning import CloningConfig, LogisticConfig
from dtr_jax.baselines.q_learning import QConfig
from dtr_jax.learning.behaviour import Behaviour
from dtr_jax.learning.critic import THOROUGH
from dtr_jax.learning.masking import Maskable
from dtr_jax.learning.presets import changed
from dtr_jax.learning.stage import Method

_QUICK_CLONE = {"steps": 1500, "batch_size": 256}
_QUICK_BEHAVIOUR = {f"behaviour.{key}": value for key, value in _QUICK_CLONE.items()}
_QUICK = _QUICK_BEHAVIOUR | {"steps": 3000}
_QUICK_TD = _QUICK | {"slow_rate": 0.01}
_TUNED: dict[str, Any] = {"steps": 10_000, "learning_rate": 3e-3, "weight_decay": 0.1}
_WIDE = (256, 256)
# What METRO-RL's `paper` preset gives its own second stage.
_STAGE_2: dict[str, Any] = {"steps": 60_000, "learning_rate": 3e-4}


def _presets(default: Any, quick: dict[str, Any], paper: Any = None) -> dict[str, Any]:
    """With nothing published, `paper` is `default`."""
    return {
        "default": default,
        "quick": changed(default, quick),
        "paper": paper or default,
    }


def _cloning(config: CloningConfig) -> Method:
    return Method(
        presets=_presets(config, _QUICK_CLONE),
        stages=lambda config: [Behaviour(config)],
        policy=cloning.cloned_policy,
    )


def _q_learning(default: QConfig, paper: QConfig) -> Method:
    return Method(
        presets=_presets(default, _QUICK_TD, paper),
        stages=q_learning.stages,
        policy=q_learning.policy,
    )


RANDOM = Method(
    presets=_presets(Maskable(), {}),
    stages=lambda config: [cloning.Indifference()],
    policy=cloning.random_policy,
)
BC = _cloning(CloningConfig())
LOGISTIC_BC = _cloning(LogisticConfig(learning_rate=0.03))

_DOUBLE = replace(QConfig(**_TUNED), weight_decay=1.0)
_BCQ = QConfig(support=0.1, slow_rate=0.002, **_TUNED)
_CQL = replace(_BCQ, cql_weight=0.01)

DQN = _q_learning(replace(_DOUBLE, double=False), QConfig(double=False, **_STAGE_2))
DDQN = _q_learning(_DOUBLE, QConfig(**_STAGE_2))
DUELING_DQN = _q_learning(
    replace(_DOUBLE, dueling=True, weight_decay=0.3), QConfig(dueling=True, **_STAGE_2)
)
BCQ = _q_learning(replace(_BCQ, steps=40_000), QConfig(support=0.3, **_STAGE_2))
CQL = _q_learning(replace(_CQL, steps=40_000), QConfig(cql_weight=0.1, **_STAGE_2))
EZ_VENT = _q_learning(
    replace(_BCQ, hidden=_WIDE),
    QConfig(
        support=0.3,
        steps=1_000_000,
        hidden=_WIDE,
        batch_size=64,
        learning_rate=3e-4,
        anneal=False,
    ),
)
DEEPVENT = _q_learning(
    replace(_CQL, hidden=_WIDE),
    QConfig(
        cql_weight=0.5,
        steps=2_000_000,
        hidden=_WIDE,
        batch_size=32,
        learning_rate=1e-6,
        anneal=False,
        slow_rate=1 / 8000,
    ),
)

IQL = Method(
    presets=_presets(
        iql.IQLConfig(expectile=0.8, temperature=0.003, **_TUNED),
        _QUICK_TD,
        iql.IQLConfig(hidden=_WIDE, **_STAGE_2),
    ),
    stages=iql.stages,
    policy=iql.policy,
)
A2C = Method(
    presets=_presets(
        a2c.A2CConfig(support=0.1, entropy_weight=0.01, **_TUNED),
        _QUICK,
        a2c.A2CConfig(**_STAGE_2),
    ),
    stages=a2c.stages,
    policy=policy_gradient.policy,
)

_BNN = reinforce.ReinforceConfig(
    steps=1000, batch_size=64, model=ModelConfig(steps=6000, learning_rate=3e-3)
)
MBRL_BNN = Method(
    presets=_presets(_BNN, _QUICK_BEHAVIOUR | {"steps": 300, "model.steps": 2000}),
    stages=reinforce.stages,
    policy=policy_gradient.policy,
)
_EHR = record_model.RecordModelConfig(
    support=0.1, slow_rate=0.004, candidates=2048, **_TUNED
)
MBRL_EHR = Method(
    presets=_presets(
        replace(_EHR, steps=5000),
        _QUICK_TD | {"candidates": 256},
        replace(_EHR, support=0.0, double=False),
    ),
    stages=record_model.stages,
    policy=q_learning.policy,
)

_QUICK_CRITIC = _QUICK_BEHAVIOUR | {
    "critic.rehearsal_steps": 0,
    "critic.waves": 384,
    "critic.steps": 3000,
}
# With no neural critic beside it, it needs waves that read the previous action.
_KERNEL = changed(critics.CriticAloneConfig(support=0.03), {"critic.memory_waves": 256})
KERNEL_CRITIC = Method(
    presets=_presets(_KERNEL, _QUICK_CRITIC | {"critic.memory_waves": 64}),
    stages=critics.kernel,
    policy=critics.policy,
)
CRITIC = Method(
    presets=_presets(
        critics.CriticAloneConfig(support=0.015, history=True, critic=THOROUGH),
        _QUICK_CRITIC | {"support": 0.03, "critic.copies": 1, "critic.emphasis": 1.0},
    ),
    stages=critics.blended,
    policy=critics.policy,
)
