"""The world model's five losses (MedDreamer, Eq. 3 and 9)."""

from typing import NamedTuple

import distrax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Bool, Float, Int

from dtr_jax.learning.splitting import as_rows
from dtr_jax.learning.stage import Metrics
from meddreamer_jax import twohot
from meddreamer_jax.afi import Reading
from meddreamer_jax.config import WorldConfig
from meddreamer_jax.latent import Latent
from meddreamer_jax.rssm import WorldModel


class Batch(NamedTuple):
    readings: Reading
    previous_action: Int[Array, "*row"]
    reward: Float[Array, "*row"]  # Of the previous action.
    closing: Bool[Array, "*row"]


def world_loss(
    model: WorldModel, states: Latent, batch: Batch, config: WorldConfig
) -> Metrics:
    """Each loss as a mean over the rows of `batch`, and their weighted sum.

    reconstruction  sum over measured features of (decoder - symlog(value))^2
    reward          two-hot cross-entropy
    continue        Bernoulli cross-entropy
    dynamics        max(free nats, KL(stop_gradient(posterior) || prior))
    representation  max(free nats, KL(posterior || stop_gradient(prior)))
    """
    # With one batch axis, the weights' gradients need no transposed copy.
    states, batch = as_rows((states, batch), batch.reward.shape)
    assert states.chances is not None
    posterior, prior = states.chances, model.part("prior")(states.recurrent)
    kl = model.family.kl
    error = model.part("decoder")(states) - twohot.symlog(batch.readings.values)
    reward = twohot.cross_entropy(
        model.part("reward")(states), twohot.encode(batch.reward, model.config.bins)
    )
    goes_on = distrax.Bernoulli(logits=model.part("continue")(states)[..., 0])
    later = batch.previous_action >= 0  # Nothing leads up to a stay's first row.
    per_row = {
        "reconstruction": (batch.readings.measured * jnp.square(error)).sum(axis=-1),
        "reward": jnp.where(later, reward, 0),
        "continue": -jnp.where(later, goes_on.log_prob(~batch.closing), 0),
        "dynamics": kl(stop_gradient(posterior), prior).clip(config.free_nats),
        "representation": kl(posterior, stop_gradient(prior)).clip(config.free_nats),
    }
    losses = {name: loss.mean() for name, loss in per_row.items()}
    weights = {
        "dynamics": config.dynamics_weight,
        "representation": config.representation_weight,
    }
    total = sum(weights.get(name, 1) * loss for name, loss in losses.items())
    return losses | {"loss": jnp.asarray(total)}
