"""Seeds one after another through `fit`, against all at once through `sweep`.

python -m benchmarks.sweeps [--method dqn] [--seeds 8] [--set KEY=VALUE]...

Each way runs twice, since the first time includes compilation.
"""

import argparse
import json

import dtr_jax as dtr
from benchmarks import usage
from benchmarks.shapes import Shape, table
from dtr_jax.learning.loop import fit
from dtr_jax.learning.sweep import sweep
from dtr_jax.learning.team import Team
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.runs.methods import configure, find_method


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--method", default="dqn")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    method, team = find_method(args.method), Team.of(args.devices)
    stages = method.stages(configure(method, "quick", None, args.set))
    data = TrainingData.of(dtr.read(table(Shape(features=46, actions=25))))
    ways = {
        "fit": lambda: [fit(stages, data, seed) for seed in range(args.seeds)],
        "sweep": lambda: sweep([(stages, n) for n in range(args.seeds)], data, team),
    }
    for name in [*ways] * 2:
        with usage.of_block() as cost:
            ways[name]()
        print(json.dumps({"way": name} | cost), flush=True)


if __name__ == "__main__":
    main()
