"""Random Fourier features: a Gaussian kernel as a linear model."""

import math
from typing import TypedDict

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray


class Basis(TypedDict):
    frequency: Float[Array, "input wave"]
    phase: Float[Array, " wave"]
    amplitude: Float[Array, " wave"]


def random_basis(
    key: PRNGKeyArray, spread: Float[Array, " input"], waves: int, amplitude: float = 1
) -> Basis:
    """Waves whose frequency along each input is normal with s.d. `spread`."""
    frequency_key, phase_key = jax.random.split(key)
    return Basis(
        frequency=spread[:, None]
        * jax.random.normal(frequency_key, (len(spread), waves)),
        phase=jax.random.uniform(phase_key, (waves,), maxval=2 * math.pi),
        amplitude=jnp.full(waves, amplitude, jnp.float32),
    )


def constant_basis(inputs: int, amplitude: float = 1) -> Basis:
    return Basis(
        frequency=jnp.zeros((inputs, 1)),
        phase=jnp.zeros(1),
        amplitude=jnp.full(1, amplitude, jnp.float32),
    )


def join(*bases: Basis) -> Basis:
    return jax.tree.map(lambda *parts: jnp.concatenate(parts, axis=-1), *bases)


def expand(basis: Basis, inputs: Float[Array, "*row input"]) -> Array:
    """amplitude * cos(inputs @ frequency + phase), on as many leading inputs as there
    are frequencies for."""
    read = inputs[..., : len(basis["frequency"])]
    return basis["amplitude"] * cosine(read @ basis["frequency"] + basis["phase"])


def cosine(angle: Array) -> Array:
    """`jnp.cos` to float32 rounding, as a polynomial that the CPU can vectorise."""
    turns = angle / (2 * math.pi)
    # cos(a) = sin(pi/2 - |a|), and on [-pi/2, pi/2] six terms of sin's series do.
    x = 2 * math.pi * (0.25 - jnp.abs(turns - jnp.floor(turns + 0.5)))
    series = 0.0
    for power in range(11, 0, -2):
        series = 1 / math.factorial(power) - x * x * series
    return x * series
