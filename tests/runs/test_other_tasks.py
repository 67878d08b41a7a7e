"""The `default` presets, unchanged, on tasks that they were not tuned on.

`pytest -m slow -s tests/runs/test_other_tasks.py` prints each share of the gap.
"""

from functools import cache

import numpy as np
import pytest
from wards import EveryStep, HiddenTrait, Predictable, RareLab

import dtr_jax as dtr
from dtr_jax.sims.rollouts import Seated, true_returns, write_logs

pytestmark = pytest.mark.slow

STAYS, PATIENTS = 3000, 5000
MEMORYLESS = (
    *("dqn", "ddqn", "dueling-dqn", "bcq", "cql", "ez-vent", "deepvent", "iql", "a2c"),
    *("mbrl-bnn", "mbrl-ehr", "kernel-critic"),
)


@cache
def yardsticks(kind):
    """The better of the clinician and the best constant action; and the expert."""
    simple = [None, *np.eye(5, dtype="f")]
    floor = max(true_returns(kind(), actor, PATIENTS).mean() for actor in simple)
    return floor, true_returns(kind(guided=True), None, PATIENTS).mean()


@cache
def gap_closed(kind, method):
    run = dtr.train(method, write_logs(kind(), STAYS, seed=0), progress=False)
    actor = Seated.at(kind(), run.policy, run.manifest.features)
    floor, ceiling = yardsticks(kind)
    share = (true_returns(kind(), actor, PATIENTS).mean() - floor) / (ceiling - floor)
    print(f"{kind.__name__} ({floor:.2f} to {ceiling:.2f}), {method}: {share:.0%}")
    return share


@pytest.mark.parametrize("kind", [EveryStep, Predictable, RareLab, HiddenTrait])
@pytest.mark.parametrize("method", ["metro", "meddreamer"])
def test_the_defaults_close_a_fifth_of_the_gap_to_an_expert(method, kind):
    assert gap_closed(kind, method) > 1 / 5


def test_meddreamer_beats_every_memoryless_learner_on_a_hidden_trait():
    best = max(gap_closed(HiddenTrait, method) for method in MEMORYLESS)
    assert gap_closed(HiddenTrait, "meddreamer") > best + 0.05
