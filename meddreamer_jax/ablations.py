"""MedDreamer with one part changed, as presets (Tables 2, 6 and 7)."""

from collections.abc import Mapping
from typing import Any

from dtr_jax.learning.presets import ablations_of, changed
from meddreamer_jax.config import MedDreamerConfig

NO_AFI = {"network.afi": False, "network.carry_forward": True}
NO_ANCHOR = {"phase1.anchor_weight": 0.0, "phase2.anchor_weight": 0.0}


def ablations(presets: Mapping[str, MedDreamerConfig]) -> dict[str, MedDreamerConfig]:
    unanchored = changed(presets["default"], NO_ANCHOR)
    return ablations_of(presets, _changes) | {"no-anchor": unanchored}


def _changes(base: MedDreamerConfig) -> dict[str, dict[str, Any]]:
    first = base.phase1
    return {
        "no-afi": NO_AFI,
        "p1-rl": {"phase1.horizon": 0, "phase1.logged_rewards": True},
        "p1-noim": {"phase1.horizon": 0, "phase1.mixing": 0.0},
        "p1-only": {"phase2.steps": 0},
        "p1-twice": {
            "ground_twice": True,
            "phase2.batch_size": first.batch_size,
            "phase2.length": first.length,
            "phase2.horizon": first.horizon,
        },
        # Phase 2's own steps and rate only refine a policy, and cannot train one.
        "p2-only": {
            "phase1.steps": 0,
            "phase2.steps": first.steps + base.phase2.steps,
            "phase2.learning_rate": first.learning_rate,
        },
        **{f"tau-{tau}": {"phase1.horizon": tau} for tau in (5, 10, 30, 50)},
        "gaussian": {"network.latent": "gaussian"},
        # With no noise, z could shrink under any floor and leave the prior untrained.
        "deterministic": {"network.latent": "deterministic", "world.free_nats": 0.0},
    }
