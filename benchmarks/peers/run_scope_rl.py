"""Time scope-rl on the `ope` job. It computes in float64 only.

    python -m benchmarks.peers.run_scope_rl reference

prints the point estimates that tests/ope/test_estimators.py holds ours to.
"""

import sys
from functools import partial
from typing import Any

from scope_rl.ope import discrete

from benchmarks import jobs, timing

REFERENCE = jobs.EstimationSizes(stays=50, length=6, actions=4)
ESTIMATORS = {
    "is": discrete.TrajectoryWiseImportanceSampling,
    "pdis": discrete.PerDecisionImportanceSampling,
    "wis": discrete.SelfNormalizedTIS,
    "cwpdis": discrete.SelfNormalizedPDIS,
    "fqe": discrete.DirectMethod,
    "dr": discrete.DoublyRobust,
    "wdr": discrete.SelfNormalizedDR,
}


def arguments(sizes: jobs.EstimationSizes) -> dict[str, Any]:
    logged = jobs.logged_stays(sizes)
    return {
        "step_per_trajectory": sizes.length,
        "action": logged.action,
        "reward": logged.reward,
        "pscore": logged.propensity,
        "evaluation_policy_action_dist": logged.policy,
        "state_action_value_prediction": logged.q,
        "gamma": sizes.discount,
    }


def estimation(sizes: jobs.EstimationSizes) -> timing.Step:
    interval = ESTIMATORS["dr"]().estimate_interval
    return partial(
        interval, **arguments(sizes), n_bootstrap_samples=1000, random_state=0
    )


def forms(job: jobs.Job, device: str) -> list[timing.Form]:
    build = partial(estimation, job.sizes)
    return [timing.Form("dr", build)]


if __name__ == "__main__":
    if sys.argv[1:] == ["reference"]:
        for name, kind in ESTIMATORS.items():
            print(name, kind().estimate_policy_value(**arguments(REFERENCE)))
    else:
        timing.main(forms)
