"""The true value of each method, trained on three logs that nothing was tuned on.

python -m benchmarks.true_values [--sim NAME] [--method NAME] [--set KEY=VALUE]
"""

import argparse
import dataclasses
import time

import pandas as pd

import dtr_jax as dtr
from dtr_jax.runs.methods import find_method

LAST_STAGE = {"metro": "refinement", "meddreamer": "phase2"}


def before_last_stage(run: dtr.Run) -> dtr.Run:
    """The run as it stood after stage 1 or phase 1."""
    name = run.manifest.method
    results = {k: v for k, v in run.results.items() if k != LAST_STAGE[name]}
    return run.assemble(
        find_method(name), run.manifest, results, run.fingerprints, None
    )


def measure(method: str, seed: int, args: argparse.Namespace) -> list[dict]:
    logs = dtr.simulate(args.sim, seed=seed)
    logs = dataclasses.replace(logs, behavior_prob=None)
    start = time.process_time()
    run = dtr.train(
        method, logs, preset=args.preset, seed=seed, set=args.set, progress=False
    )
    seconds = time.process_time() - start
    rows = trial_rows(run)
    rows[-1]["cpu_seconds"] = seconds
    print(f"log {seed}:", *rows[-2:], sep="\n", flush=True)
    return rows


def trial_rows(run: dtr.Run) -> list[dict]:
    method = run.manifest.method
    arms = dtr.trial([before_last_stage(run), run], progress=False).arms
    names = [arm.policy for arm in arms[:-2]] + [f"{method}, first part", method]
    shares = run.results.get("critic", {}).get("shares", [None])
    rows = [
        {
            "policy": name,
            "true_value": arm.true_value.value,
            "contraindicated": arm.contraindicated,
            "volatility": arm.volatility,
            **(dataclasses.asdict(arm.glycaemia) if arm.glycaemia else {}),
        }
        for name, arm in zip(names, arms, strict=True)
    ]
    rows[-1]["kernel_share"] = shares[0]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sim", default="icu-sepsis")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--method", action="append", choices=list(LAST_STAGE))
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--seeds", type=int, nargs="+", default=[4, 5, 6])
    args = parser.parse_args()

    rows = [
        row
        for method in args.method or LAST_STAGE
        for seed in args.seeds
        for row in measure(method, seed, args)
    ]
    print(pd.DataFrame(rows).groupby("policy", sort=False).mean().round(4).to_string())


if __name__ == "__main__":
    main()
