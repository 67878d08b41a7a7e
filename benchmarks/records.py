"""Time reading raw records through the CLI, and give each command's peak memory.

python -m benchmarks.records mimic DEMO_FOLDER --rows 100000000
python -m benchmarks.records table --rows 200000 2000000

The inputs are made once, under build/records.
"""

import argparse
import gzip
import json
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.usage import of_command

BUILD = Path(__file__).parents[1] / "build" / "records"
TABLES = (
    *("hosp/patients", "hosp/admissions", "hosp/diagnoses_icd", "hosp/prescriptions"),
    *("hosp/microbiologyevents", "hosp/labevents", "icu/icustays", "icu/chartevents"),
    *("icu/inputevents", "icu/outputevents"),
)
IDS = {"subject_id", "hadm_id", "stay_id", "specimen_id"}
DEMO_CHART_ROWS, FEATURES, STAY_ROWS = 668_862, 40, 20
RAW_TASK = """\
ignore = ["action", "reward"]
decisions.every = 4
treatments.drug = { column = "x0", blank = "continue" }
reward.targets = [{ feature = "x1", low = 60, high = 100 }]
"""


def multiplied(demo: Path, rows: int) -> Path:
    """The demo many times over, each copy with patients of its own."""
    copies = -(-rows // DEMO_CHART_ROWS)
    folder = BUILD / f"mimic-{copies}"
    for name in TABLES:
        path = folder / f"{name}.csv.gz"
        if path.exists():
            continue
        table = pd.read_csv(demo / f"{name}.csv.gz", dtype=str, keep_default_na=False)
        for column in IDS & set(table):
            table[column] = table[column].mask(
                table[column] != "", "\0" + table[column]
            )
        header, body = table.to_csv(index=False).encode().split(b"\n", 1)
        path.parent.mkdir(parents=True, exist_ok=True)
        with gzip.open(path.with_suffix(".part"), "wb", compresslevel=1) as file:
            file.write(header + b"\n")
            for copy in range(copies):
                file.write(body.replace(b"\0", b"%d" % (1000 + copy)))
        path.with_suffix(".part").rename(path)
    return folder


def wide_table(rows: int, suffix: str) -> Path:
    """Hourly rows, with a third of the values blank."""
    path = BUILD / f"table-{rows}{suffix}"
    if not path.exists():
        rng, step = np.random.default_rng(0), np.arange(rows)
        columns = {"episode_id": step // STAY_ROWS, "time": step % STAY_ROWS}
        columns |= {
            "action": rng.integers(25, size=rows),
            "reward": rng.random(rows).round(3),
        }
        for index in range(FEATURES):
            values = rng.gamma(9, 9, rows).round(2)
            columns[f"x{index}"] = pa.array(values, mask=rng.random(rows) < 1 / 3)
        BUILD.mkdir(parents=True, exist_ok=True)
        write = pyarrow.csv.write_csv if suffix == ".csv" else pq.write_table
        write(pa.table(columns), path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=["mimic", "table"])
    parser.add_argument("demo", nargs="?", type=Path, help="the MIMIC-IV demo")
    parser.add_argument("--rows", type=int, nargs="+", required=True)
    args = parser.parse_args()
    if args.job == "mimic" and args.demo is None:
        parser.error("mimic needs the demo's folder")
    for rows in args.rows:
        with tempfile.TemporaryDirectory() as scratch:
            if args.job == "mimic":
                source = multiplied(args.demo, rows)
                jobs = {
                    "extract": ("extract", "mimic-iv-sepsis", source, "--out", scratch)
                }
            else:
                (task := Path(scratch, "task.toml")).write_text(RAW_TASK)
                # Apart, since a child starts with its parent's peak memory.
                with ProcessPoolExecutor(1) as pool:
                    csv, parquet = pool.map(
                        wide_table, [rows] * 2, [".csv", ".parquet"]
                    )
                jobs = {
                    "csv": ("inspect", csv),
                    "parquet": ("inspect", parquet),
                    "csv, raw doses": ("inspect", csv, "--task", task),
                }
            for name, command in jobs.items():
                print(
                    json.dumps({"job": name, "rows": rows} | of_command(*command)),
                    flush=True,
                )


if __name__ == "__main__":
    main()
