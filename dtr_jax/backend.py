"""Says what to install when JAX cannot start the device that it was asked for."""

import logging
import os
from typing import Any

from dtr_jax.errors import InputError

INSTALL_CUDA = 'install the CUDA extra (pip install ".[cuda]" in the source folder)'


def first_device() -> Any:
    import jax  # The CLI reads this module before it knows that it needs JAX.

    try:
        return jax.devices()[0]
    # JAX passes over CUDA where it sees no GPU, then asserts that it has a backend.
    except (RuntimeError, AssertionError) as error:
        said = str(error).partition("\n")[0] or "it sees no NVIDIA GPU"
        asked = os.environ.get("JAX_PLATFORMS")
        raise InputError(
            f"JAX cannot start {f'JAX_PLATFORMS={asked}' if asked else 'its device'}: "
            f"{said.rstrip('.')}. For an NVIDIA GPU, check its driver and "
            f"{INSTALL_CUDA}; for the CPU, set JAX_PLATFORMS=cpu"
        ) from None


def name_the_extra(record: logging.LogRecord) -> bool:
    """A filter for JAX's warning that it saw a GPU and will use the CPU."""
    if "CUDA-enabled jaxlib is not installed" in str(record.msg):
        record.msg += f" To use the GPU, {INSTALL_CUDA}."
    return True
