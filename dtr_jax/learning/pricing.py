"""The last stage of every method whose task has soft rules.

A limit is a share of the decisions that the policy would face, and these differ
from the logged ones. Each step replays the training stays under the priced policy,
finds the prices that would meet the limits on those decisions, and moves towards them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from dtr_jax.learning.counterfactual import Script, replay, stage_replays
from dtr_jax.learning.dynamics import Dynamics
from dtr_jax.learning.stage import Metrics, Results, Stage
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.policy.policy import Policy
from dtr_jax.policy.prices import Breaks, Prices, broken_share

TOLERANCE = 0.03  # Of a limit. A larger excess is worse than any shortfall.

PerRule = Float[Array, " soft"]
Inputs = tuple[Dynamics, Policy, Script]


class Tried(NamedTuple):
    price: PerRule
    share: PerRule
    miss: Float[Array, ""]


class PricingState(NamedTuple):
    prices: Prices
    pull: PerRule  # From the last price to the one that met the limit on its decisions.
    pace: PerRule  # The part of that way to go.
    best: Tried


@dataclass(frozen=True)
class Pricing(Stage):
    policy: Callable[[Results], Policy]
    name = "pricing"

    @property
    def steps(self) -> int:
        return 12

    def init(
        self, key: PRNGKeyArray, data: TrainingData, results: Results
    ) -> tuple[PricingState, Inputs]:
        _, model, script = stage_replays(key, data)
        prices = data.problem.free_prices()
        nothing = Tried(prices.price, prices.limit, jnp.float32(np.inf))
        state = PricingState(prices, prices.price, jnp.ones_like(prices.price), nothing)
        return state, (model, self.policy(results), script)

    def step(
        self, key: PRNGKeyArray, state: PricingState, inputs: Inputs
    ) -> tuple[PricingState, Metrics]:
        (model, policy, script), prices = inputs, state.prices
        rules = policy.rules.replace(prices=prices)
        _, advice, weight, _ = jax.tree.map(
            lambda x: x.reshape(script.real.size, *x.shape[2:]),
            replay(model, policy.replace(rules=rules), script),
        )
        weight /= weight.sum()
        breaks = rules.constraints.soft_breaks(advice.ruling)
        share = broken_share(breaks, advice.probabilities, weight)
        allowed, greedy = advice.ruling.allowed, policy.greedy
        worth = prices.price + margins(advice.scores, allowed, breaks, greedy)

        excess = share / prices.limit - 1
        # A rule that would stay under its limit for free has no shortfall to make up.
        for_free = weight @ (worth > 0 if greedy else jax.nn.sigmoid(worth))
        unused = jnp.minimum(prices.limit, for_free) - share
        miss = jnp.where(excess > TOLERANCE, 1 + excess, jnp.abs(unused) / prices.limit)
        tried = Tried(prices.price, share, miss.sum())
        closer = tried.miss <= state.best.miss
        best = jax.tree.map(lambda a, b: jnp.where(closer, a, b), tried, state.best)

        clear = jax.vmap(greedy_price if greedy else softmax_price, (1, None, 0))
        pull = clear(worth, weight, prices.limit) - prices.price
        # A price also changes which decisions come up, so a whole move may go too far
        # or not far enough.
        turned = jnp.sign(pull) * jnp.sign(state.pull)
        pace = state.pace * jnp.select([turned < 0, turned > 0], [0.5, 1.2], 1)
        prices = prices._replace(price=(prices.price + pace * pull).clip(0))
        metrics = {"share_over_limit": 1 + excess.max()}
        return PricingState(prices, pull, pace, best), metrics

    def result(self, state: PricingState) -> Any:
        return {"price": state.best.price, "share": state.best.share}


def margins(
    scores: Float[Array, "row action"],
    allowed: Bool[Array, "row action"],
    breaks: Breaks,
    greedy: bool,
) -> Float[Array, "row soft"]:
    """By how much the best action that breaks each rule beats the best that keeps it.

    For a softmax it is the log odds of breaking the rule. It is infinite where only
    one of the two kinds is allowed.
    """
    best = jnp.max if greedy else jax.nn.logsumexp
    breaking, keeping = (
        best(jnp.where(allowed[:, None] & kind, scores[:, None], -jnp.inf), axis=-1)
        for kind in (breaks, ~breaks)
    )
    return jnp.where(breaking > -jnp.inf, breaking - keeping, -jnp.inf)


def greedy_price(
    worth: Float[Array, " row"], weight: Float[Array, " row"], limit: Float[Array, ""]
) -> Float[Array, ""]:
    """A low price at which the rows worth more than it weigh no more than `limit`.

    It lies midway between two rows, clear of ties. If rows of infinite worth already
    pass the limit, it shuts out all the others.
    """
    finite = jnp.where(jnp.isfinite(worth), worth, -jnp.inf)
    order = jnp.argsort(-worth)
    beyond = jnp.cumsum(weight[order]) > limit
    refused = jnp.where(beyond, finite[order], -jnp.inf).max()
    admitted = jnp.where(finite > refused, finite, jnp.inf).min()
    ceiling = jnp.where(admitted < jnp.inf, admitted, 1.1 * refused + 1e-6)
    return jnp.where(refused >= 0, (refused + ceiling) / 2, 0)


def softmax_price(
    worth: Float[Array, " row"], weight: Float[Array, " row"], limit: Float[Array, ""]
) -> Float[Array, ""]:
    """The price at which sigmoid(worth - price) averages `limit`, by bisection."""
    ceiling = jnp.where(jnp.isfinite(worth), worth, 0).clip(0).max() + 20

    def raise_if_over(price: Array, move: Array) -> tuple[Array, None]:
        over = weight @ jax.nn.sigmoid(worth - price - move) > limit
        return price + over * move, None

    moves = ceiling * 0.5 ** jnp.arange(1, 25)
    return jax.lax.scan(raise_if_over, jnp.float32(0), moves)[0]
