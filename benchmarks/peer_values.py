"""The true value of d3rlpy's best learner, tuned for each simulator apart.

    python -m benchmarks.peer_values [--sim NAME]

Each setting trains on a tuning log, and the one with the highest true value there
trains on the fresh logs. It reads what our memoryless baselines read, and its advice
is held to the task's hard rules.
"""

import argparse
import pickle
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import dtr_jax as dtr
from benchmarks.run import peer_python
from benchmarks.sides import ROOT
from dtr_jax.learning.networks import mlp_head
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.policy.heads import choose
from dtr_jax.policy.policy import Policy
from dtr_jax.policy.rules import supported
from dtr_jax.sims.catalogue import SIMULATORS, simulator
from dtr_jax.sims.rollouts import Seated, true_returns

TUNING_SEED, STEPS, PATIENTS = 100, 8000, 10_000
SHARED = {
    "batch_size": 256,
    "learning_rate": 3e-3,
    "target_update_interval": 250,
    "weight_decay": 0.1,
}
SETTINGS = [
    ("DoubleDQN", {"weight_decay": 1.0}),
    ("DiscreteCQL", {"alpha": 0.001}),
    ("DiscreteCQL", {"alpha": 0.01}),
    ("DiscreteCQL", {"alpha": 0.05}),
    ("DiscreteBCQ", {"action_flexibility": 0.1, "beta": 0.001, "share_encoder": False}),
    ("DiscreteBCQ", {"action_flexibility": 0.3, "beta": 0.001, "share_encoder": False}),
]


def fitted(data: TrainingData, learner: str, settings: dict, seed: int) -> dict:
    rows = data.transitions[0]
    job = {
        "data": dtr.to_d3rlpy(data.train)
        | {"observations": np.array(rows.features), "rewards": np.array(rows.reward)},
        "actions": data.train.num_actions,
        "learner": learner,
        "settings": SHARED | settings | {"gamma": data.train.task.discount},
        "steps": STEPS,
        "seed": seed,
    }
    with tempfile.TemporaryDirectory() as home:
        given, found = Path(home, "job"), Path(home, "found")
        given.write_bytes(pickle.dumps(job))
        command = [peer_python("d3rlpy", "cpu"), "-m", "benchmarks.peers.fit_d3rlpy"]
        subprocess.run([*command, given, found], cwd=ROOT, check=True)
        return pickle.loads(found.read_bytes())


def true_value(sim: str, seed: int, learner: str, settings: dict) -> float:
    data = TrainingData.of(dtr.simulate(sim, seed=seed))
    found = fitted(data, learner, settings, seed)
    q, rules = mlp_head(found["q"]), data.problem.hard_rules(data.scaler)
    rows = data.transitions[0].features[: len(found["choices"])]
    allowed = np.ones((len(rows), data.train.num_actions), bool)
    if found["imitator"]:  # BCQ's rule is our support rule.
        imitator, share = mlp_head(found["imitator"]), settings["action_flexibility"]
        rules = rules.replace(behaviour=imitator, support=share)
        allowed = supported(imitator(rows), allowed, share)
    if np.mean(choose(q(rows), allowed) == found["choices"]) < 0.99:
        raise RuntimeError("the copied networks do not choose as d3rlpy does")
    clinic = simulator(sim)
    actor = Seated.at(clinic, Policy(rules.history, q, rules), data.train.features)
    value = float(true_returns(clinic, actor, PATIENTS).mean())
    print(f"{sim}, log {seed}: {learner} {settings} {value:.4f}", flush=True)
    return value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sim", action="append", choices=SIMULATORS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[4, 5, 6])
    args = parser.parse_args()
    for sim in args.sim or SIMULATORS:
        best = max(SETTINGS, key=lambda one: true_value(sim, TUNING_SEED, *one))
        mean = np.mean([true_value(sim, seed, *best) for seed in args.seeds])
        print(f"{sim}: {best[0]}, mean {mean:.4f}", flush=True)


if __name__ == "__main__":
    main()
