"""Many `predict` calls on histories of varying length, as a service would make them.

python -m benchmarks.predictions RUN stays.parquet [--calls 10000]

Each call gets 1 to `--longest` rows of the table as one stay, or one time in twenty
as up to 40 stays. Memory and compilations should level off.
"""

import argparse
import json

import numpy as np
import pandas as pd
import psutil

import dtr_jax as dtr
from benchmarks import usage

PARTS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run")
    parser.add_argument("table", help="a Parquet table that the run can read")
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--longest", type=int, default=200)
    args = parser.parse_args()
    run, generator = dtr.load(args.run), np.random.default_rng(0)
    rows = pd.read_parquet(args.table, columns=["action", *run.manifest.features])
    for calls in np.array_split(np.arange(args.calls), PARTS):
        with usage.of_block() as cost:
            for call in calls:
                length = generator.integers(args.longest) + 1
                history = rows.iloc[generator.integers(len(rows), size=length)]
                stays = generator.integers(1, 41) if call % 20 == 0 else 1
                place = np.arange(len(history))
                run.predict(history.assign(episode_id=place % stays, time=place))
        # The peak could hide growth that stays under an early one.
        cost["resident_mib"] = psutil.Process().memory_info().rss // 2**20
        print(json.dumps({"calls": int(calls[-1]) + 1} | cost), flush=True)


if __name__ == "__main__":
    main()
