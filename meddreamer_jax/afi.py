"""Adaptive Feature Integration (MedDreamer, Section 3.1.1).

Feature i has the input x_i = (value, elapsed time) and the embedding e_i = W_i x_i.
A dense layer reads every e_i, every product e_i * e_j with i < j, and the mask.

Without AFI it reads the values, and whether the row measured anything at all: that
alone marks the closing row of a stay.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from dtr_jax.learning.splitting import as_rows, from_rows
from meddreamer_jax.config import NetworkConfig

MAX_PAIRED_FEATURES = 64  # The weights of all pairs grow with the square of the count.

Weights = dict[str, Any]


class Reading(NamedTuple):
    """An observation as the world model sees it."""

    values: Float[Array, "*batch feature"]  # Standardised.
    elapsed: Float[Array, "*batch feature"]  # Since the previous measurement; scaled.
    measured: Bool[Array, "*batch feature"]


def init(key: PRNGKeyArray, features: int, config: NetworkConfig) -> Weights:
    size, units = config.embedding, config.units
    if not config.afi:
        return {"plain": jax.nn.initializers.lecun_normal()(key, (features + 1, units))}
    shapes = {"mask": (features, units), "single": (features, size, units)}
    if config.pairs == "all" and 1 < features <= MAX_PAIRED_FEATURES:
        shapes["pair"] = (features * (features - 1) // 2, size, units)
    elif config.pairs != "none":
        shapes["pooled"] = (size, units)
    keys = iter(jax.random.split(key, len(shapes) + 1))
    weights = {
        name: jax.random.normal(next(keys), shape) / np.sqrt(np.prod(shape[:-1]))
        for name, shape in shapes.items()
    }
    embedding = jax.random.normal(next(keys), (features, 2, size)) / np.sqrt(2)
    return weights | {"embedding": embedding}


def count_features(weights: Weights) -> int:
    return len(weights["plain"]) - 1 if "plain" in weights else len(weights["mask"])


def fold(weights: Weights) -> Weights:
    """Move the embeddings, which are linear in the inputs, into the dense weights.

    A pair then costs 4 raw products instead of k embedded ones.
    """
    if "plain" in weights:
        return weights
    embedding = weights["embedding"]
    folded = weights | {"single": embedding @ weights["single"]}
    if "pair" in weights:
        first, second = np.triu_indices(len(embedding), 1)
        products = embedding[first, :, None] * embedding[second, None]
        pair = products.reshape(len(first), 4, -1) @ weights["pair"]
        # Transposed for real: left to the product, that selects a slower routine.
        folded["pair"] = jax.lax.optimization_barrier(pair.reshape(-1, pair.shape[2]).T)
    return folded


def integrate(folded: Weights, reading: Reading) -> Float[Array, "*batch unit"]:
    """The dense layer's output, given `fold(weights)`."""
    if "plain" in folded:
        blank = ~reading.measured.any(axis=-1, keepdims=True)
        return jnp.concatenate([reading.values, blank], axis=-1) @ folded["plain"]
    *batch, features = reading.values.shape
    x = jnp.stack([reading.values, reading.elapsed], axis=-1)
    x, mask = as_rows((x.reshape(*batch, 2 * features), reading.measured), batch)
    units = folded["mask"].shape[-1]
    total = x @ folded["single"].reshape(-1, units) + ~mask @ folded["mask"]
    if "pair" in folded:
        first, second = np.triu_indices(features, 1)
        left = (2 * first[:, None] + [0, 0, 1, 1]).ravel()
        right = (2 * second[:, None] + [0, 1, 0, 1]).ravel()
        # With the batch last, each gather copies whole rows.
        by_unit = folded["pair"] @ (x.T[left] * x.T[right])
        total += jax.lax.optimization_barrier(by_unit).T
    if "pooled" in folded:
        # The sum over pairs is half of (the square of the sum - the sum of squares).
        embedding = folded["embedding"]
        pairs = x.reshape(-1, features, 2, 1) * x.reshape(-1, features, 1, 2)
        squares = (embedding[:, :, None] * embedding[:, None]).reshape(4 * features, -1)
        summed = jnp.square(x @ embedding.reshape(2 * features, -1))
        pooled = (summed - pairs.reshape(len(x), -1) @ squares) / (2 * features)
        total += pooled @ folded["pooled"]
    return from_rows(total, batch)
