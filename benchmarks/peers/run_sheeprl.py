"""Time sheeprl's DreamerV3 on the `world_model` and `imagination` jobs."""

import sys
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import hydra
import numpy as np
import torch
from lightning.fabric import Fabric
from omegaconf import OmegaConf
from sheeprl.algos.dreamer_v3.agent import build_agent
from sheeprl.algos.dreamer_v3.dreamer_v3 import behaviour_learning, world_model_learning
from sheeprl.algos.dreamer_v3.utils import Moments
from sheeprl.utils.compile import mark_gradient_step
from sheeprl.utils.metric import MetricAggregator
from sheeprl.utils.utils import dotdict

from benchmarks import jobs, timing

OBSERVATION = "state"
PRECISIONS = {"float32": "32-true", "bfloat16": "bf16-mixed"}
STEPS_PER_CALL = {"cpu": 1, "cuda": 4}  # So that the host can run ahead of a GPU.


class Agent(NamedTuple):
    fabric: Fabric
    config: dotdict
    world_model: torch.nn.Module
    actor: torch.nn.Module
    critic: torch.nn.Module
    slow_critic: torch.nn.Module


def compose(network: jobs.Network, settings: dict[str, Any]) -> dotdict:
    """sheeprl's DreamerV3 recipe, resized; `settings` are keys under `algo`."""
    algo = {
        "cnn_keys.encoder": "[]",
        "cnn_keys.decoder": "[]",
        "mlp_keys.encoder": f"[{OBSERVATION}]",
        "dense_units": network.mlp_units,
        "mlp_layers": network.mlp_layers,
        "critic.bins": network.bins,
        "world_model.reward_model.bins": network.bins,
        "world_model.stochastic_size": network.categoricals,
        "world_model.discrete_size": network.classes,
        "world_model.recurrent_model.recurrent_state_size": network.recurrent_units,
        "world_model.recurrent_model.dense_units": network.hidden_units,
        "world_model.transition_model.hidden_size": network.hidden_units,
        "world_model.representation_model.hidden_size": network.hidden_units,
        **settings,
    }
    overrides = [f"algo.{key}={value}" for key, value in algo.items()]
    with hydra.initialize_config_module("sheeprl.configs", version_base="1.3"):
        config = hydra.compose("config", ["exp=dreamer_v3", "env=dummy", *overrides])
    return dotdict(OmegaConf.to_container(config, resolve=True))


def make_agent(
    network: jobs.Network, settings: dict[str, Any], device: str, precision: str
) -> Agent:
    torch.manual_seed(0)
    torch.set_num_threads(timing.cores())
    torch.distributions.Distribution.set_default_validate_args(False)
    MetricAggregator.disabled = True  # Skips the entropies that are only logged.

    config = compose(network, settings)
    config.fabric.precision = precision
    if device == "cuda":  # TF32, as in JAX.
        torch.set_float32_matmul_precision(config.float32_matmul_precision)
    fabric = Fabric(accelerator=device, devices=1, precision=precision)
    box = gymnasium.spaces.Box(-np.inf, np.inf, (network.features,))
    space = gymnasium.spaces.Dict({OBSERVATION: box})
    *models, _player = build_agent(fabric, (network.actions,), False, config, space)
    agent = Agent(fabric, config, *models)
    for name in ("world_model", "actor", "critic"):
        count = sum(weights.numel() for weights in getattr(agent, name).parameters())
        print(f"{name}: {count:,} parameters", file=sys.stderr)
    return agent


def make_optimizer(agent: Agent, name: str) -> torch.optim.Optimizer:
    """The recipe's fused Adam for the agent's model of that name."""
    optimizer = hydra.utils.instantiate(
        agent.config.algo[name].optimizer,
        params=getattr(agent, name).parameters(),
        _convert_="all",
    )
    return agent.fabric.setup_optimizers(optimizer)


def world_model(sizes: jobs.WorldModelSizes, agent: Agent) -> timing.Step:
    stays = jobs.world_model_batch(sizes)
    batch = {
        OBSERVATION: stays.values,
        "actions": np.eye(sizes.network.actions)[stays.actions],
        "rewards": stays.rewards[..., None],
        "terminated": stays.terminal[..., None],
        "is_first": np.zeros_like(stays.terminal)[..., None],  # sheeprl sets step 0.
    }
    time_major = {
        name: torch.from_numpy(np.ascontiguousarray(array.swapaxes(0, 1), np.float32))
        for name, array in batch.items()
    }
    return partial(
        world_model_learning,
        agent.fabric,
        agent.config,
        agent.world_model,
        make_optimizer(agent, "world_model"),
        agent.fabric.to_device(time_major),
    )


def imagination(sizes: jobs.ImaginationSizes, agent: Agent) -> timing.Step:
    device = agent.fabric.device
    starts = jobs.imagination_starts(sizes)
    algo = agent.config.algo
    scale = algo.actor.moments
    learn = partial(
        behaviour_learning,
        *agent,
        make_optimizer(agent, "actor"),
        make_optimizer(agent, "critic"),
        Moments(scale.decay, scale.max, scale.percentile.low, scale.percentile.high).to(
            device
        ),
        posteriors=torch.from_numpy(starts.stochastic)[None].to(device),
        recurrent_states=torch.from_numpy(starts.recurrent)[None].to(device),
        terminated=torch.zeros(1, sizes.starts, 1, device=device),
        is_continuous=False,
        actions_dim=(sizes.network.actions,),
    )
    critics = (agent.slow_critic.parameters(), agent.critic.parameters())
    pairs = list(zip(*critics, strict=True))

    def step() -> object:
        # sheeprl moves the slow critic in its main loop, which cannot be called alone.
        with torch.no_grad():
            for slow, fast in pairs:
                slow.lerp_(fast, algo.critic.tau)
        return learn()

    return step


def build(job: jobs.Job, device: str, compiled: bool) -> timing.Step:
    settings: dict[str, Any] = {"compile.enabled": compiled}
    if job.name == "imagination":
        settings["horizon"] = job.sizes.horizon
    agent = make_agent(job.sizes.network, settings, device, PRECISIONS[job.dtype])
    set_up = {"world_model": world_model, "imagination": imagination}[job.name]
    update = set_up(job.sizes, agent)

    def step() -> None:
        for _ in range(STEPS_PER_CALL[device]):
            mark_gradient_step(agent.fabric, agent.config)
            update()
        if device == "cuda":
            torch.cuda.synchronize()

    return step


def forms(job: jobs.Job, device: str) -> list[timing.Form]:
    return [
        timing.Form(form, partial(build, job, device, compiled), STEPS_PER_CALL[device])
        for form, compiled in {"eager": False, "compiled": True}.items()
    ]


if __name__ == "__main__":
    timing.main(forms)
