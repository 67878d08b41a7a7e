"""A DataFrame to a file that is safe to open in a spreadsheet."""

import os
import shutil
import uuid
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dtr_jax.data.table import from_frame, pc
from dtr_jax.errors import InputError
from dtr_jax.paths import as_path

SCRATCH = ".dtr-"  # Begins the name of whatever is not yet, or never, a result.
_FORMULA = r"'*[=+\-@\t\r]"
_SIGNED_NUMBER = r"^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_SHEET_ROWS = 1_048_576


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV, TSV, xlsx or Parquet by suffix, whole or not at all."""
    path = as_path(path)
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise InputError(f"{path}: end the name in .csv, .tsv, .xlsx or .parquet")
    frame = frame.reset_index(drop=True)
    with staged(path) as draft:
        if suffix == ".parquet":
            table = from_frame(frame)
            pq.write_table(pa.table(table.columns, names=table.names), draft)
        elif suffix == ".xlsx":
            _write_xlsx(frame, draft)
        else:
            _write_text(frame, draft, "," if suffix == ".csv" else "\t")


@contextmanager
def write_errors(path: Path) -> Generator[None]:
    """Name `path` in a failure to write it. A full disk's own error names nothing."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def staged(path: Path) -> Generator[Path]:
    """A draft's path. On success the file or folder made there becomes `path`."""
    target = path.resolve()
    scratch = target.parent / f"{SCRATCH}{uuid.uuid4().hex}"
    with write_errors(path), ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        yield scratch / target.name
        draft = scratch / target.name
        if draft.is_dir() and target.is_dir() and target.samefile("."):
            # Replacing the working directory would strand every process in it.
            for file in draft.iterdir():
                file.replace(target / file.name)
        else:
            draft.replace(target)


def escape(text: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    escaped = pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1")
    return pc.if_else(pc.match_substring_regex(text, _SIGNED_NUMBER), text, escaped)


def unescape(text: pa.Array) -> pa.Array:
    """Undo `escape`, so that a written id reads back as itself."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")


def _write_text(frame: pd.DataFrame, path: Path, mark: str) -> None:
    table = from_frame(frame)
    for index, cells in enumerate(table.columns):
        if cells.type in (pa.string(), pa.large_string()):
            frame.isetitem(index, escape(cells).to_numpy(zero_copy_only=False))
    header = escape(pa.array(table.names, pa.string())).to_pylist()
    frame.to_csv(path, sep=mark, header=header, index=False, lineterminator="\n")


def _write_xlsx(frame: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if len(frame) >= _SHEET_ROWS:
        raise InputError(
            f"{len(frame):,} rows do not fit a sheet; use .csv or .parquet"
        )
    table = from_frame(frame)
    rows = [table.names, *zip(*(c.to_pylist() for c in table.columns), strict=True)]
    for text in (value for row in rows for value in row if isinstance(value, str)):
        if ILLEGAL_CHARACTERS_RE.search(text):
            raise InputError(
                f"xlsx cannot hold the text {text!r}; use .csv or .parquet"
            )
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def as_text(value: str) -> object:
        cell = WriteOnlyCell(sheet, value)
        cell.data_type = "s"  # Or openpyxl stores =1+1 as a formula.
        return cell

    for row in rows:
        sheet.append([as_text(v) if isinstance(v, str) else v for v in row])
    book.save(path)
