"""`export`: a run's policy as a file that JAX runs without dtr-jax."""

from os import PathLike
from pathlib import Path

from jax.export import Exported, deserialize

from dtr_jax.data.writing import staged
from dtr_jax.errors import InputError
from dtr_jax.paths import as_path
from dtr_jax.runs.portable import lower
from dtr_jax.runs.run import Run, load


def export(
    run: Run | str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    method: str | None = None,
) -> Exported:
    """The policy with its scaling and rules, also written to `out` if that is given.

    Its `call` takes a dict of [stay, row] arrays: each feature, with NaN for a
    blank, `action`, and `time` in hours if the run was trained with times.
    """
    path = None if out is None else as_path(out)
    if path and path.exists() and not _is_export(path):
        raise InputError(
            f"{out} holds something other than an exported policy; choose another file"
        )
    exported = lower(load(run, method))
    if path:
        with staged(path) as draft:
            draft.write_bytes(exported.serialize())
    return exported


def _is_export(path: Path) -> bool:
    if not path.is_file():
        return False
    data = bytearray(path.read_bytes())
    try:
        return not data or deserialize(data).fun_name == "dtr_policy"
    except Exception:  # Other bytes fail in any number of ways.
        return False
