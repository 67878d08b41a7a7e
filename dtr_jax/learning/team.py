"""The devices and processes that train one run together."""

import atexit
import hashlib
import os
import re
import sys
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import compress
from typing import Any

import jax
import numpy as np
from flax.serialization import msgpack_restore, msgpack_serialize
from jax.experimental.multihost_utils import broadcast_one_to_all, process_allgather
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from dtr_jax.backend import first_device
from dtr_jax.errors import InputError
from dtr_jax.learning.splitting import AXIS, Tree


def join(coordinator: str | None, processes: int, process_id: int) -> None:
    """Meet the other processes at `coordinator`, where process 0 listens."""
    if not 0 <= process_id < processes:
        raise InputError(
            f"process_id is {process_id} and processes is {processes}; number the "
            "processes from 0, and give each their count"
        )
    if coordinator is None and processes == 1:
        return
    port = re.fullmatch(r".+:([0-9]+)", coordinator or "")
    if not port or not 0 < int(port[1]) < 2**16:
        raise InputError("give the coordinator as HOST:PORT, an address of process 0")
    if jax.distributed.is_initialized():
        return
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate",  # It would ask metadata servers.
            coordinator_bind_address=coordinator,  # JAX's default is every interface.
        )
    except RuntimeError as error:
        raise InputError(f"could not join {coordinator}: {error}") from None


@dataclass(frozen=True)
class Team:
    """Every process makes the same calls in the same order. `Team()` works alone."""

    mesh: Mesh | None = None

    @classmethod
    def of(cls, devices: int) -> "Team":
        """The first `devices` devices of each process."""
        first_device()  # Or JAX would fail to start with no word on what to install.
        found = [jax.local_devices(n) for n in range(jax.process_count())]
        most = min(map(len, found))
        if not 1 <= devices <= most:
            hint = "; JAX_NUM_CPU_DEVICES divides a CPU into more"
            raise InputError(
                f"devices is {devices}; use 1 or more, and at most the {most} that JAX "
                f"finds{hint if jax.default_backend() == 'cpu' else ''}"
            )
        chosen = [device for own in found for device in own[:devices]]
        if len(chosen) == 1:
            return cls()
        return cls(Mesh(np.array(chosen), AXIS, axis_types=(AxisType.Auto,)))

    @property
    def leads(self) -> bool:
        return self._one_process or jax.process_index() == 0

    def working(self) -> AbstractContextManager[Any]:
        """Compiled code that is called in here divides its batches."""
        return nullcontext() if self.mesh is None else jax.set_mesh(self.mesh)

    @contextmanager
    def failing_together(self) -> Generator[None]:
        """After an error in here, this process ends without waiting for the others.

        JAX would wait for them at exit, while they wait for it in their next step.
        """
        try:
            yield
        except BaseException as error:
            if not self._one_process:
                atexit.register(
                    _leave, 130 if isinstance(error, KeyboardInterrupt) else 1
                )
            raise

    def place(self, tree: Tree) -> Tree:
        """Whole on every device. Each process supplies its own devices."""
        if self.mesh is None:
            return jax.device_put(tree)
        everywhere = NamedSharding(self.mesh, PartitionSpec())
        return jax.jit(_same, out_shardings=everywhere)(tree)

    def agree(self, tree: Tree) -> Tree:
        """The leader's version of a pytree whose structure all have."""
        leaves, structure = jax.tree.flatten(tree)
        return jax.tree.unflatten(structure, self.ask_leader(lambda: leaves))

    def ask_leader(self, find: Callable[[], Any]) -> Any:
        """The leader alone calls `find`, and all get its result or its `InputError`.

        The result is made of lists, dicts, numbers and arrays.
        """
        if self._one_process:
            return find()
        try:
            answer = {"found": find() if self.leads else None}
        except InputError as error:
            answer = {"error": str(error)}
        packed = msgpack_serialize(answer)
        size = int(broadcast_one_to_all(np.int32(len(packed))))
        padded = packed.ljust(1 << size.bit_length())  # Few sizes are compiled.
        sent = broadcast_one_to_all(np.frombuffer(padded, np.uint8))
        answer = msgpack_restore(sent[:size].tobytes())
        if "error" in answer:
            raise InputError(answer["error"])
        return answer["found"]

    def require_same(self, **texts: str) -> None:
        """Refuse, in every process and by name, whatever differs between them."""
        if self._one_process:
            return
        own = [list(hashlib.sha256(text.encode()).digest()) for text in texts.values()]
        found = process_allgather(np.array(own, np.uint8))
        if names := ", ".join(compress(texts, (found != found[0]).any(axis=(0, 2)))):
            raise InputError(
                f"the processes differ in their {names}; give each the same command "
                "and the same data"
            )

    @property
    def _one_process(self) -> bool:
        return self.mesh is None or jax.process_count() == 1


def _leave(status: int) -> None:
    sys.stdout.flush()
    os._exit(status)


def _same(tree: Tree) -> Tree:
    return tree
