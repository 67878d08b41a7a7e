"""`meds`: a MEDS dataset or any long table of events, by a recipe of codes."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dtr_jax.cohorts.database import Database, Report, run, store
from dtr_jax.cohorts.downloads import parquet_batches, readable
from dtr_jax.cohorts.extraction import Cohort, declare
from dtr_jax.cohorts.meds_recipe import Recipe, matcher, read_recipe, tidy
from dtr_jax.data.files import read_file
from dtr_jax.data.grid import HOUR
from dtr_jax.data.header import Header
from dtr_jax.data.numbers import Numbers
from dtr_jax.data.stays import SPLIT_WORDS
from dtr_jax.data.table import Table, pc, plain
from dtr_jax.data.task import Task
from dtr_jax.data.times import parse_time, refuse_dates_as_numbers
from dtr_jax.data.treatments import dose_name
from dtr_jax.errors import InputError
from dtr_jax.paths import as_path

RULES = {
    "has_start": "a subject with events but no start",
    "has_window": "no time between start and end",
    "has_needs": "lacks a quantity under `needs`",
    "has_weight": "no weight for a dose per kg",
}


def prepare(
    db: Database, source: Path, recipe: str | None, hashed: bool, report: Report
) -> Cohort:
    if recipe is None:
        raise InputError("meds needs --recipe FILE.toml, which names the codes")
    plan = read_recipe(as_path(recipe))
    run(db, "meds/tables")
    declare(db, plan.features)
    _store_recipe(db, plan)
    timestamps = _load(db, source, plan, report)
    splits = source / "metadata" / "subject_splits.parquet"
    own_split = splits.is_file() and not hashed
    if own_split:
        _load_splits(db, splits)
    run(db, "meds/stays", "meds/events", "rates")
    for subject, code in db.table("undated").fetchall():
        raise InputError(
            f"the outcome '{code}' of subject '{subject}' has no time, so it belongs "
            "to no stay; give it one, such as the end of its stay"
        )
    for (name,) in db.table("valueless").fetchall():
        raise InputError(
            f"no event of '{name}' has a number in the column '{plan.events.value}'; "
            "if it only marks something, give it flag = true"
        )
    for (stay,) in db.table("repeated").fetchall():
        raise InputError(f"'{stay}' is the id of several stays; remove stays.id")
    return Cohort(
        task=replace(plan.task, ignore=()),
        features=plan.features,
        rules=RULES | {"in_split": "in none of the dataset's splits"}
        if own_split
        else RULES,
        timestamps=timestamps,
        own_split=f"the split in {splits.name}" if own_split else None,
    )


def _store_recipe(db: Database, plan: Recipe) -> None:
    """As rows, so that no name or code is ever part of a query's text."""
    db.execute(
        "INSERT INTO settings VALUES (?, ?, ?)",
        [plan.stays.hours, plan.stays.outcome_days, bool(plan.stays.outcome)],
    )
    db.executemany(
        "INSERT INTO quantities VALUES (?, ?, ?, ?, ?)",
        [
            [name, each.flag, each.low, each.high, name in plan.stays.needs]
            for name, each in plan.codes.items()
        ],
    )
    db.executemany(
        "INSERT INTO treatments VALUES (?, ?, ?, ?)",
        [
            [each.column, dose_name(name), each.blank == "continue", each.per_kg]
            for name, each in plan.task.treatments.items()
        ],
    )


def _load(db: Database, source: Path, plan: Recipe, report: Report) -> bool:
    """Store the events that the recipe names. True if their times are timestamps."""
    patterns, found, timestamps = plan.patterns(), set(), False
    matchers = [matcher(pattern) for pattern, _, _ in patterns]

    @cache
    def wanted(code: str) -> bool:
        text = tidy(code)
        hits = [p for p, m in zip(patterns, matchers, strict=True) if m.fullmatch(text)]
        found.update(hits)
        for meaning in {hit[1:] for hit in hits}:
            db.execute("INSERT INTO meanings VALUES (?, ?, ?)", [code, *meaning])
        return bool(hits)

    names = asdict(plan.events) | {"id": plan.stays.id}
    names = {key: name for key, name in names.items() if name is not None}
    for table, share in _tables(source, names):
        at = _positions(table, names)
        codes = table.text(at["code"]).dictionary_encode()
        kept = np.array([wanted(code) for code in codes.dictionary.to_pylist()], bool)
        table = table.keep(kept[np.asarray(codes.indices)])
        if len(table.rows):
            rows, dated = _parsed(table, at)
            timestamps |= dated
            store(db, "source", rows)
        report("reading events", share)
    for pattern, _, _ in (each for each in patterns if each not in found):
        if pattern != "MEDS_DEATH":  # The standard's own code; maybe nobody died.
            raise InputError(
                f"no code in {source} matches '{pattern}'; a pattern is a whole code, "
                "with * for any text"
            )
    return timestamps


def _tables(source: Path, names: dict[str, str]) -> Iterator[tuple[Table, float]]:
    if not source.is_dir():
        yield read_file(source, Task(carry=tuple(names.values()))), 1
        return
    folder = source / "data" if (source / "data").is_dir() else source
    shards = sorted(folder.rglob("*.parquet"))
    if not shards:
        raise InputError(
            f"{source} has no data/*.parquet; give a MEDS dataset's folder"
        )
    columns = {}
    for shard in shards:
        with readable(shard):
            header = pq.read_schema(shard).names
        empty = Table(names=header, columns=[], rows=np.arange(0), origin=str(shard))
        columns[shard] = dict.fromkeys(
            header[i] for i in _positions(empty, names).values()
        )
    for done, shard in enumerate(shards):
        row = 1
        with readable(shard):
            for batch, share in parquet_batches(shard, columns[shard]):
                table = Table(
                    names=batch.schema.names,
                    columns=[plain(cells) for cells in batch.columns],
                    rows=np.arange(len(batch)) + row,
                    origin=str(shard),
                )
                row += len(batch)
                yield table, (done + share) / len(shards)


def _positions(table: Table, names: dict[str, str]) -> dict[str, int]:
    header = Header(table, Task())
    at = {
        key: header.reserve(name, f"for the events' {key} (name it under [events])")
        for key, name in names.items()
    }
    if "text_value" in header.positions:
        at["text"] = header.only("text_value")
    return at


def _parsed(table: Table, at: dict[str, int]) -> tuple[pa.Table, bool]:
    """Rows of `source`. An event with no time holds for the whole record."""
    table.refuse(at["subject"], ~table.filled(at["subject"]), "is not a subject's id")
    numbers = Numbers(table, [at["value"], at["time"]])
    fix = "write a number or a blank, or leave this code out of the recipe"
    value = numbers.parse(at["value"], fix, censored=True)
    cells = table.columns[at["time"]]
    stamped = pa.types.is_temporal(cells.type)
    timed = np.asarray(cells.is_valid()) if stamped else table.filled(at["time"])
    ticks, dated = np.zeros(len(timed), np.int64), False
    if timed.any():
        part = table.keep(timed)
        time = parse_time(part, at["time"], Numbers(part, numbers.texts))
        refuse_dates_as_numbers(part, at["time"], time)
        dated = time.dtype.kind == "M"
        if not dated:
            part.refuse(at["time"], np.abs(time) > 1e9, "is too many hours")
        exact = time.astype("datetime64[ms]") if dated else np.rint(time * HOUR)
        ticks[timed] = exact.astype(np.int64)
    blank = pa.nulls(len(timed), pa.string())
    texts = {
        key: pc.if_else(table.filled(at[key]), table.text(at[key]), None)
        if key in at
        else blank
        for key in ("subject", "code", "order", "id", "text")
    }
    numeric = {
        "t": pa.array(ticks, mask=~timed),
        "value": pa.array(value, from_pandas=True),
    }
    return pa.table(texts | numeric), dated


def _load_splits(db: Database, path: Path) -> None:
    with readable(path):
        table = read_file(path, Task())
    at = _positions(table, {"subject": "subject_id", "split": "split"})
    words = table.text(at["split"]).to_pylist()
    split = pa.array([SPLIT_WORDS.get(word.casefold()) for word in words], pa.int32())
    store(
        db, "splits", pa.table({"subject": table.text(at["subject"]), "split": split})
    )
