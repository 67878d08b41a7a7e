"""Fit one of d3rlpy's discrete learners, and write its networks as arrays.

python -m benchmarks.peers.fit_d3rlpy JOB.pickle FOUND.pickle
"""

import logging
import pickle
import sys
from pathlib import Path

import d3rlpy
import structlog
import torch

CHECKED_ROWS = 512


def layers_of(network: torch.nn.Module) -> dict:
    linear = [one for one in network.modules() if isinstance(one, torch.nn.Linear)]
    return {
        f"layer{index}": {
            "kernel": layer.weight.detach().numpy().T.copy(),
            "bias": layer.bias.detach().numpy().copy(),
        }
        for index, layer in enumerate(linear)
    }


def fit(job: dict) -> dict:
    d3rlpy.seed(job["seed"])
    torch.set_num_threads(1)
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING)
    )
    dataset = d3rlpy.dataset.MDPDataset(
        **job["data"],
        action_space=d3rlpy.ActionSpace.DISCRETE,
        action_size=job["actions"],
    )
    settings = dict(job["settings"])
    decay = settings.pop("weight_decay")
    learner = getattr(d3rlpy.algos, f"{job['learner']}Config")(
        encoder_factory=d3rlpy.models.VectorEncoderFactory([64, 64]),
        optim_factory=d3rlpy.optimizers.AdamWFactory(
            weight_decay=decay,
            lr_scheduler_factory=d3rlpy.optimizers.CosineAnnealingLRFactory(
                T_max=job["steps"]
            ),
        ),
        **settings,
    ).create()
    learner.fit(
        dataset,
        n_steps=job["steps"],
        n_steps_per_epoch=job["steps"],
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
        save_interval=sys.maxsize,
    )
    imitator = getattr(learner.impl.modules, "imitator", None)
    return {
        "q": layers_of(learner.impl.q_function[0]),
        "imitator": imitator and layers_of(imitator),
        "choices": learner.predict(job["data"]["observations"][:CHECKED_ROWS]),
    }


if __name__ == "__main__":
    given, found = map(Path, sys.argv[1:])
    found.write_bytes(pickle.dumps(fit(pickle.loads(given.read_bytes()))))
