"""The evolution strategies that METRO-RL is compared with: its first stage alone, on
the same network and fitness, with another search in place of differential evolution."""

from dataclasses import replace

from dtr_jax.learning.presets import changed
from dtr_jax.learning.stage import Method
from metro_jax.method import METRO


def _alone(strategy: str) -> Method:
    changes = {
        "search.evosax": strategy,
        "search.de.finalists": 1.0,
        "refinement.steps": 0,
    }
    names = "default", "quick", "paper"
    presets = {name: changed(METRO.presets[name], changes) for name in names}
    # In so few generations, small steps would hardly leave the clone.
    presets["quick"] = changed(presets["quick"], {"search.step_size": 0.15})
    return replace(METRO, presets=presets)


OPENAI_ES = _alone("Open_ES")
CMA_ES = _alone("Sep_CMA_ES")
