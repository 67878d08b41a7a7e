"""A small model of what follows a decision: the next values, and whether the stay ends.

Each next value is a logistic variable, rounded to the nearest value that its feature
has in the logs. That one form serves measurements, counts and flags. The model reads
running averages of the stay's past, so it trains on rows, however long the stays.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import struct
from jax.nn import log_sigmoid
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dtr_jax.data.episodes import NO_ACTION, Episodes
from dtr_jax.learning.loop import fit
from dtr_jax.learning.networks import MLP, Fitting, init_params, mlp_head
from dtr_jax.learning.stage import Metrics, Results, Stage
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.policy.observation import Chart, Observation
from dtr_jax.policy.scaler import CLIP, Scaler, feature_units, fit_scaler, standardise
from dtr_jax.policy.tracking import rows_of, take, track

LEVELS = 512  # The most values that a feature can be rounded to.
STATES, VISITS = 2048, 10  # At most so many rows recur, this often on average.
RATES = (1.0, 0.4, 0.15, 0.0)  # From the previous row alone to the first row alone.
HIDDEN = (64, 64)
ENDING_HIDDEN = (32,)
BATCH = 256
LEARNING_RATE = 3e-3
DECAY = 0.2
EPOCHS = 30
FEWEST_STEPS, MOST_STEPS = 1000, 8000
OPEN = 1e6  # Stands for the infinite outer edges.


class Past(NamedTuple):
    chart: Chart
    averages: Float[Array, "rate trace"]
    steps: Int[Array, ""]


class Situation(NamedTuple):
    inputs: Float[Array, "*row input"]
    latest: Float[Array, "*row moving"]  # Z-scores, as last measured.


class Trends(struct.PyTreeNode):
    """A tracker of the latest values and doses, and how they differ from before."""

    scaler: Scaler
    moving: Int[np.ndarray, " moving"]  # The features that ever change within a stay.
    codes: Float[Array, "previous code"]  # The last is for no action.

    @classmethod
    def of(cls, stays: Episodes) -> "Trends":
        scaler, opening = fit_scaler(stays), stays.offsets[stays.stay]
        differs = (stays.values != stays.values[opening]) | ~stays.measured[opening]
        moves = (differs & stays.measured).any(axis=0) & (scaler["gain"] > 0)
        # One flag for each step up in a dose, so that neighbouring doses share most.
        codes = np.hstack(
            [dose[:, None] >= np.unique(dose) for dose in stays.task.doses().values()]
        )
        codes = jnp.float32(np.pad(codes, [(0, 1), (0, 0)]))
        return cls(scaler, np.flatnonzero(moves), codes)

    def start(self) -> Past:
        size = len(self.moving) + self.codes.shape[1]
        chart = Chart.blank(len(self.scaler["mean"]))
        return Past(chart, jnp.zeros((len(RATES), size)), jnp.int32(0))

    def step(
        self, past: Past, observation: Observation, previous_action: Int[Array, ""]
    ) -> tuple[Past, Situation]:
        chart = past.chart.record(observation)
        scores = standardise(self.scaler, chart.values, chart.seen)
        code = self.codes[previous_action]
        now = jnp.concatenate([scores[self.moving], code])
        change = jnp.where(past.steps > 0, now - past.averages, 0)
        ages = (observation.hours - chart.measured_at)[self.moving]
        times = jnp.append(ages, observation.hours) / self.scaler["interval"]
        clock = jnp.log1p(jnp.append(times, past.steps))
        inputs = jnp.concatenate([scores, code, change.ravel(), clock])
        averages = now - (1 - jnp.array(RATES))[:, None] * change
        situation = Situation(inputs, scores[self.moving])
        return Past(chart, averages, past.steps + 1), situation


class Grid(NamedTuple):
    """What the moving features are rounded to. The edges between are z-scores."""

    levels: Float[Array, "moving level"]
    edges: Float[Array, "moving edge"]  # Level i lies between edges i and i + 1.
    # Where the same few rows recur, as clustered states do, those rows; else none.
    # A policy can know each by heart, and act quite differently in between.
    states: Float[Array, "state moving"]

    @classmethod
    def of(cls, stays: Episodes, trends: Trends) -> "Grid":
        levels = np.zeros((len(trends.moving), LEVELS), np.float32)
        edges = np.full((len(trends.moving), LEVELS + 1), OPEN, np.float32)
        for row, feature in enumerate(trends.moving):
            logged = np.unique(stays.values[stays.measured[:, feature], feature])
            count = min(len(logged), LEVELS)
            kept = logged[np.linspace(0, len(logged) - 1, count).round().astype(int)]
            middles = kept[:-1] / 2 + kept[1:] / 2 - trends.scaler["mean"][feature]
            levels[row, :count] = kept
            edges[row, :count] = np.r_[-OPEN, middles * trends.scaler["gain"][feature]]
        states = pd.DataFrame(stays.values[:, trends.moving]).drop_duplicates()
        recur = len(states) <= min(STATES, len(stays.action) / VISITS)
        if not (recur and stays.measured[:, trends.moving].all()):
            states = states[:0]
        return cls(*jax.device_put((levels, edges, states.to_numpy(np.float32))))

    def cell(self, scores: Float[Array, " moving"]) -> Int[Array, " moving"]:
        return jax.vmap(jnp.searchsorted)(self.edges, scores.clip(1 - OPEN, OPEN)) - 1


class Cases(NamedTuple):
    """Logged decisions with what followed them."""

    situation: Situation
    action: Int[Array, "*row"]
    gap: Float[Array, "*row"]  # Hours until the next row.
    low: Float[Array, "*row moving"]  # The edges around the next row's values.
    high: Float[Array, "*row moving"]
    measured: Bool[Array, "*row moving"]  # In the next row; never after the last.
    goes_on: Bool[Array, "*row"]
    ends: Bool[Array, "*row"]  # Neither is true where a record is cut off.

    @classmethod
    def of(cls, stays: Episodes, trends: Trends, grid: Grid) -> "Cases":
        scaler, moving, goes_on = trends.scaler, trends.moving, ~stays.last
        after = np.roll(stays.values[:, moving], -1, axis=0)
        scores = (after - scaler["mean"][moving]) * scaler["gain"][moving]
        cell = np.asarray(jax.jit(jax.vmap(Grid.cell, (None, 0)))(grid, scores))
        edges, each = np.asarray(grid.edges), np.arange(len(moving))
        columns: Any = (
            track(trends, rows_of(stays)),
            stays.action,
            goes_on * (np.roll(stays.hours, -1) - stays.hours),
            edges[each, cell],
            edges[each, cell + 1],
            np.roll(stays.measured[:, moving], -1, axis=0) & goes_on[:, None],
            goes_on,
            stays.last & stays.terminal[stays.stay],
        )
        return cls(*columns)


class Dynamics(NamedTuple):
    trends: Trends
    grid: Grid
    centre: Float[Array, " input"]
    gain: Float[Array, " input"]
    stride: Float[Array, " moving"]  # The typical change between measurements.
    params: Any = None

    def next_values(
        self, situation: Situation, action: Array, gap: Array
    ) -> tuple[Float[Array, "*row moving"], Float[Array, "*row moving"]]:
        """Each logistic variable's centre and scale, as z-scores."""
        wait = jnp.log1p(gap / self.trends.scaler["interval"])[..., None]
        inputs = jnp.concatenate([self._inputs(situation, action), wait], axis=-1)
        outputs = mlp_head(self.params["values"])(inputs)[..., : 2 * len(self.stride)]
        shift, spread = jnp.split(outputs, 2, axis=-1)
        scale = self.stride * (jax.nn.softplus(spread) + 0.01)
        return situation.latest + self.stride * shift, scale

    def ending_logit(self, situation: Situation, action: Array) -> Float[Array, "*row"]:
        """With `NO_ACTION`, it is averaged over the logged care's choices."""
        return mlp_head(self.params["ending"])(self._inputs(situation, action))[..., 0]

    def noise_bounds(self, cases: Cases) -> tuple[Array, Array]:
        """The range of standard logistic noise that gives each logged next value."""
        centre, scale = self.next_values(cases.situation, cases.action, cases.gap)
        return (cases.low - centre) / scale, (cases.high - centre) / scale

    def nearest_state(self, values: Float[Array, " moving"]) -> Float[Array, " moving"]:
        if not self.grid.states.size:
            return values
        scaler, moving = self.trends.scaler, self.trends.moving
        states, point = (
            (x - scaler["mean"][moving]) * scaler["gain"][moving]
            for x in (self.grid.states, values)
        )
        closeness = jnp.dot(states, point, precision="highest")
        return self.grid.states[(closeness - (states**2).sum(axis=1) / 2).argmax()]

    def loss(self, cases: Cases) -> Float[Array, ""]:
        low, high = self.noise_bounds(cases)
        # log(sigmoid(high) - sigmoid(low)), without the cancellation.
        width = jnp.log(-jnp.expm1(-(high - low).clip(1e-6)))
        values = (log_sigmoid(high) + log_sigmoid(-low) + width) * cases.measured
        total = values.sum(axis=-1)
        for action in (cases.action, jnp.full_like(cases.action, NO_ACTION)):
            logit = self.ending_logit(cases.situation, action)
            total += cases.ends * log_sigmoid(logit)
            total += cases.goes_on * log_sigmoid(-logit)
        return -total.mean()

    def _inputs(self, situation: Situation, action: Array) -> Array:
        scores = ((situation.inputs - self.centre) * self.gain).clip(-CLIP, CLIP)
        return jnp.concatenate([scores, 2 * self.trends.codes[action] - 1], axis=-1)


Inputs = tuple[Dynamics, Cases, Cases]


@dataclass(frozen=True)
class Likelihood(Stage):
    """Maximum likelihood, keeping the weights that do best on validation."""

    rows: int
    name = "dynamics"

    @property
    def steps(self) -> int:
        return min(max(EPOCHS * self.rows // BATCH, FEWEST_STEPS), MOST_STEPS)

    def init(
        self, key: PRNGKeyArray, data: TrainingData, results: Results
    ) -> tuple[Fitting, Inputs]:
        model, train = data.once(_untrained, None)
        size = len(model.centre) + model.trends.codes.shape[1]
        outputs = max(2 * len(model.stride), 1)  # No layer may be empty.
        networks = {
            "values": (MLP(HIDDEN, outputs), size + 1),
            "ending": (MLP(ENDING_HIDDEN, 1), size),
        }
        params = {
            name: init_params(network, key, np.zeros(inputs, np.float32))
            for name, (network, inputs) in networks.items()
        }
        validation = Cases.of(data.validation, model.trends, model.grid)
        return Fitting.start(params), (model, train, validation)

    def step(
        self, key: PRNGKeyArray, state: Fitting, inputs: Inputs
    ) -> tuple[Fitting, Metrics]:
        model, train, _ = inputs
        batch = take(train, jax.random.randint(key, (BATCH,), 0, self.rows))
        loss, grads = jax.value_and_grad(
            lambda params: model._replace(params=params).loss(batch)
        )(state.params)
        rate = state.annealed(LEARNING_RATE, self.steps)
        return state.update(grads, rate, clip=1).decay(DECAY * rate), {"loss": loss}

    def result(self, state: Fitting) -> Any:
        return state.params

    def score(self, result: Any, inputs: Inputs) -> Float[Array, ""]:
        model, _, validation = inputs
        return -model._replace(params=result).loss(validation)


def fit_dynamics(data: TrainingData, seed: int) -> tuple[Dynamics, Cases]:
    """The model, and the training stays as it reads them."""
    model, cases = data.once(_untrained, None)
    stage = Likelihood(len(cases.action))
    return model._replace(params=fit([stage], data, seed)[stage.name]), cases


def _untrained(stays: Episodes, _: None) -> tuple[Dynamics, Cases]:
    trends = Trends.of(stays)
    grid = Grid.of(stays, trends)
    cases = Cases.of(stays, trends, grid)
    inputs, latest, measured = map(np.asarray, (*cases.situation, cases.measured))
    pace = feature_units(np.roll(latest, -1, axis=0) - latest, measured)[1]
    units: Any = (
        *feature_units(inputs, np.ones(inputs.shape, bool)),
        1 / np.where(pace > 0, pace, 1).clip(max=100),
    )
    return Dynamics(trends, grid, *units), cases
