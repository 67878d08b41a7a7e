"""The world model: AFI, a recurrent state-space model and three heads (Eq. 2)."""

from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dtr_jax.learning.splitting import as_rows, from_rows
from dtr_jax.policy.heads import Head
from meddreamer_jax import afi, twohot
from meddreamer_jax.afi import Reading
from meddreamer_jax.config import NetworkConfig
from meddreamer_jax.families import Family, family_of
from meddreamer_jax.latent import Latent
from meddreamer_jax.networks import Belief, Encoder, Sequence, StateHead, blank_state
from meddreamer_jax.notes import Scribe
from meddreamer_jax.recurrence import plain_scan


class WorldModel(struct.PyTreeNode):
    params: dict[str, Any]
    config: NetworkConfig = struct.field(pytree_node=False)
    scribe: Scribe | None = None  # Keeps the notes of a state that has them.

    @staticmethod
    @jax.jit(static_argnums=(1, 2, 3))
    def create(
        key: PRNGKeyArray, features: int, num_actions: int, config: NetworkConfig
    ) -> "WorldModel":
        """A model with fresh weights."""
        state = blank_state(config)
        examples = {
            "encoder": [jnp.zeros(config.units)],
            "sequence": [state, jnp.int32(0)],
            "prior": [state.recurrent],
            "posterior": [state.recurrent],
        }
        networks = _networks(config, features, num_actions)
        afi_key, *keys = jax.random.split(key, len(networks) + 1)
        params = {
            name: network.init(key, *examples.get(name, [state]))["params"]
            for key, (name, network) in zip(keys, networks.items(), strict=True)
        }
        params["afi"] = afi.init(afi_key, features, config)
        return WorldModel(params, config)

    @property
    def num_actions(self) -> int:
        return len(self.params["sequence"]["action"]["kernel"])

    @property
    def family(self) -> Family:
        return family_of(self.config)

    def part(self, name: str) -> Head:
        """The encoder, sequence, prior, posterior, decoder, reward or continue net."""
        features = afi.count_features(self.params["afi"])
        network = _networks(self.config, features, self.num_actions)[name]
        return Head(network, self.params[name])

    def forecast(self, state: Latent, gain: Array) -> Float[Array, "*batch feature"]:
        """The decoder's values in the features' own units, up to a constant each.
        `gain` is the scaler's."""
        return jnp.where(gain > 0, twohot.symexp(self.part("decoder")(state)) / gain, 0)


def observe(
    key: PRNGKeyArray,
    model: WorldModel,
    readings: Reading,
    previous_action: Int[Array, "time batch"],
    before: Latent | None = None,
    scan: Callable[..., tuple] = plain_scan,
) -> Latent:
    """Sample the posterior state of every row of a [time, batch] block of stays.

        h[t] = GRU(h[t-1], z[t-1], previous_action[t])
        z[t] ~ q(z | h[t], AFI(readings[t]))

    A previous action of -1 starts a new stay, so stays may be packed end to end.
    `before` is the state ahead of the first row, for stays already under way. The
    result's `chances` are the posterior. Only the recurrence is inside the scan.
    """
    chex.assert_rank(previous_action, 2)
    chex.assert_equal_shape_prefix([previous_action, *readings], 2)
    shape = previous_action.shape
    integrated = afi.integrate(afi.fold(model.params["afi"]), as_rows(readings, shape))
    encoded = from_rows(model.part("encoder")(integrated), shape)

    def step(heads: Any, state: Latent, row: tuple) -> tuple[Latent, Latent]:
        (sequence, posterior), (key, action, encoded) = heads, row
        recurrent = sequence(state, action)
        chances = posterior(recurrent, encoded)
        state = Latent(recurrent, model.family.draw(key, chances), chances)
        return state, state

    length, batch = previous_action.shape
    if before is None:
        before = blank_state(model.config, batch)
    chances = jnp.zeros((*before.classes.shape, model.family.width))
    rows = jax.random.split(key, length), previous_action, encoded
    heads = model.part("sequence"), model.part("posterior")
    return scan(step, heads, Latent(*before[:2], chances), rows)[1]


def _networks(
    config: NetworkConfig, features: int, actions: int
) -> dict[str, nn.Module]:
    return {
        "encoder": Encoder(config),
        "sequence": Sequence(config, actions),
        "prior": Belief(config),
        "posterior": Belief(config),
        "decoder": StateHead(config, features, blank=False),
        "reward": StateHead(config, config.bins),
        "continue": StateHead(config, 1),
    }
