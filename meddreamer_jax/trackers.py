"""MedDreamer's trackers: raw observations to readings, and readings to states."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Int

from dtr_jax.learning.stage import Results
from dtr_jax.policy.observation import Chart, Observation
from dtr_jax.policy.scaler import Scaler, standardise
from meddreamer_jax import afi
from meddreamer_jax.afi import Reading
from meddreamer_jax.config import NetworkConfig
from meddreamer_jax.latent import Latent
from meddreamer_jax.networks import blank_state
from meddreamer_jax.notes import Scribe
from meddreamer_jax.rssm import WorldModel


class Sensor(struct.PyTreeNode):
    """Standardised values, the mask, and each feature's elapsed time (Eq. 1).

    The paper prints the gap as o_t - o_{t-1}; its text describes elapsed time, so
    we use timestamps. A feature not yet measured counts from the first row. The
    model reads log(1 + hours / the usual interval), whatever the unit of time.
    """

    scaler: Scaler
    carry_forward: bool = struct.field(pytree_node=False, default=False)

    def start(self) -> Chart:
        return Chart.blank(len(self.scaler["mean"]))

    def step(
        self, chart: Chart, observation: Observation, previous_action: Int[Array, ""]
    ) -> tuple[Chart, Reading]:
        # The weights for a feature that training never saw are still random.
        measured = observation.measured & self.scaler.get("known", True)
        observation = observation._replace(measured=measured)
        elapsed = (observation.hours - chart.measured_at) / self.scaler["interval"]
        chart = chart.record(observation)
        shown = chart.seen if self.carry_forward else observation.measured
        values = standardise(self.scaler, chart.values, shown)
        return chart, Reading(values, jnp.log1p(elapsed), observation.measured)


class Filter(struct.PyTreeNode):
    """The RSSM's posterior, with z at its mode: advice takes no key."""

    sensor: Sensor
    model: WorldModel
    folded: afi.Weights

    @staticmethod
    def create(model: WorldModel, scaler: Scaler) -> "Filter":
        sensor = Sensor(scaler, model.config.carry_forward)
        return Filter(sensor, model, jax.jit(afi.fold)(model.params["afi"]))

    @staticmethod
    def of(
        config: NetworkConfig, results: Results, scribe: Scribe | None = None
    ) -> "Filter":
        """The filter of a run whose world model is trained. It runs in float32."""
        config = replace(config, dtype="float32")
        model = WorldModel(results["world"], config, scribe)
        return Filter.create(model, results["scaler"])

    def start(self) -> tuple[Chart, Latent, Any]:
        past = self.model.scribe and self.model.scribe.start()
        return self.sensor.start(), blank_state(self.model.config), past

    def step(
        self, carry: Any, observation: Observation, previous_action: Int[Array, ""]
    ) -> tuple[Any, Latent]:
        chart, reading = self.sensor.step(carry[0], observation, previous_action)
        encoded = self.model.part("encoder")(afi.integrate(self.folded, reading))
        recurrent = self.model.part("sequence")(carry[1], previous_action)
        chances = self.model.part("posterior")(recurrent, encoded)
        state = Latent(recurrent, self.model.family.mode(chances))
        past = notes = None
        if self.model.scribe:
            past, notes = self.model.scribe.step(carry[2], observation, previous_action)
        return (chart, state, past), state._replace(notes=notes)
