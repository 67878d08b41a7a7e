"""Time d3rlpy's discrete CQL on the `q_learning` job."""

import logging
import sys
from functools import partial

import d3rlpy
import structlog
import torch

from benchmarks import jobs, timing

# Enough that the bookkeeping at the end of an epoch does not count.
STEPS_PER_EPOCH = 200


def q_learning(
    sizes: jobs.QLearningSizes, device: str, threads: int, compiled: bool
) -> timing.Step:
    """Each call runs one epoch of the loop behind `fit`."""
    d3rlpy.seed(0)
    torch.set_num_threads(threads)
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")
    structlog.configure(
        wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING)
    )

    stays = jobs.replay_buffer(sizes)
    dataset = d3rlpy.dataset.MDPDataset(
        observations=stays.values.reshape(-1, sizes.features),
        actions=stays.actions.reshape(-1, 1),
        rewards=stays.rewards.reshape(-1, 1),
        terminals=stays.terminal.reshape(-1),
        action_space=d3rlpy.ActionSpace.DISCRETE,
        action_size=sizes.actions,
    )
    learner = d3rlpy.algos.DiscreteCQLConfig(
        batch_size=sizes.batch,
        n_critics=1,
        compile_graph=compiled,
        encoder_factory=d3rlpy.models.VectorEncoderFactory(list(sizes.hidden)),
    ).create(device=f"{device}:0")
    epochs = learner.fitter(
        dataset,
        n_steps=sys.maxsize,
        n_steps_per_epoch=STEPS_PER_EPOCH,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
        save_interval=sys.maxsize,
    )
    return partial(next, epochs)


def forms(job: jobs.Job, device: str) -> list[timing.Form]:
    # With products this small, waking other threads can cost more than it saves.
    options = {f"threads_{n}": (n, False) for n in sorted({1, timing.cores()})}
    if device == "cuda":  # d3rlpy compiles nowhere else.
        options = {"eager": (1, False), "compiled": (1, True)}
    return [
        timing.Form(
            form,
            partial(q_learning, job.sizes, device, *option),
            steps_per_call=STEPS_PER_EPOCH,
        )
        for form, option in options.items()
    ]


if __name__ == "__main__":
    timing.main(forms)
