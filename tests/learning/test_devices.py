"""Four virtual devices, and two processes on loopback, against one device."""

import multiprocessing
import os
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from unittest.mock import patch

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import TINY, matching_game, set_flags
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial

import dtr_jax as dtr
from dtr_jax.learning import sweep as sweeping
from dtr_jax.learning.behaviour import Behaviour, BehaviourConfig
from dtr_jax.learning.loop import compiled_advance, fit, zero_metrics
from dtr_jax.learning.splitting import as_rows, from_rows, split
from dtr_jax.learning.team import Team
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.runs import recorder
from dtr_jax.runs.folder import RunFolder
from dtr_jax.runs.methods import configure, find_method
from metro_jax import evolution

CLONING = {"steps": 60}
ROUNDING = {"atol": 1e-4, "rtol": 1e-4}
ON_A_CPU = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}


@pytest.fixture(scope="module")
def on_four():
    """Calls a function in a process whose CPU is four devices."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with patch.dict(os.environ, ON_A_CPU):
            assert pool.submit(_device_count).result() == 4
        yield lambda *call: pool.submit(*call).result()


def _device_count():
    return jax.device_count()


def _train(method, changes, out=None, devices=1):
    options = {"preset": "quick", "set": changes, "devices": devices}
    return dtr.train(method, matching_game(), out, **options).results


def _stopped_on_four(out):
    save = RunFolder.save

    def save_and_stop(folder, checkpoint):
        if checkpoint.step > 20:
            save(folder, checkpoint)
            raise KeyboardInterrupt

    with (
        patch.object(recorder, "CHECKPOINT_SECONDS", 0),
        patch.object(RunFolder, "save", save_and_stop),
        pytest.raises(KeyboardInterrupt),
    ):
        _train("bc", CLONING, out, devices=4)


@pytest.fixture(scope="module")
def cloned():
    return _train("bc", CLONING)


def test_four_devices_learn_what_one_does(on_four, cloned):
    found = on_four(_train, "bc", CLONING, None, 4)
    chex.assert_trees_all_close(found, cloned, **ROUNDING)


def test_a_checkpoint_of_four_devices_resumes_on_one(on_four, cloned, tmp_path, capsys):
    on_four(_stopped_on_four, tmp_path)
    found = _train("bc", CLONING, tmp_path)

    step = re.search(r"resuming from step (\d+)", capsys.readouterr().err)
    assert 20 < int(step[1]) < 30
    chex.assert_trees_all_close(found, cloned, **ROUNDING)


def _one_step(method, changes, names):
    """Each stage's FLOPs on a device, and its metrics: alone and among four."""
    method, data = find_method(method), TrainingData.of(dtr.read(matching_game()))
    results, found, key = {"scaler": data.scaler}, {}, jax.random.key(0)
    for stage in method.stages(configure(method, "quick", None, changes)):
        start = stage.init(key, data, results)
        results[stage.name] = jax.device_get(stage.result(start[0]))
        for team in [Team(), Team.of(4)] if stage.name in names else []:
            state, inputs = team.place(jax.tree.map(np.array, start))
            with team.working():
                zeros = zero_metrics(stage, key, state, inputs)
                arguments = stage, key, state, inputs, (0, 1), zeros
                program = compiled_advance().lower(*arguments).compile()
                state, metrics = jax.device_get(program(*arguments))
            # After one step, Adam's first moments are the gradients over 10.
            named = jax.tree.leaves_with_path(state)
            gradients = [x for path, x in named if ".mu" in jax.tree_util.keystr(path)]
            flops = program.cost_analysis()["flops"]
            found.setdefault(stage.name, []).append((flops, (metrics, gradients)))
    return found


def _slow(method, *names):
    return pytest.param(method, TINY[method], names, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("method", "changes", "names"),
    [
        ("bc", CLONING, ["behaviour"]),
        _slow("metro", "neural_critic", "refinement"),
        _slow("meddreamer", "world", "phase1", "phase2"),
    ],
)
def test_each_device_does_a_quarter_of_the_same_step(on_four, method, changes, names):
    found = on_four(_one_step, method, changes, names)
    for (alone, expected), (shared, got) in map(found.get, names):
        assert 0.25 <= shared / alone < 0.3
        assert any(gradient.any() for gradient in expected[1])
        chex.assert_trees_all_close(got, expected, atol=1e-6, rtol=1e-4)


def _scores():
    def fitness(table, weights, key):
        return (
            -jnp.square(weights).sum() * table[jax.random.randint(key, (1,), 0, 5)][0]
        )

    population, config = np.arange(70.0).reshape(10, 7), evolution.DEConfig()
    key, team = jax.random.key(0), Team.of(4)
    population, fitness = team.place((population, Partial(fitness, np.ones(5))))
    with team.working():
        score = jax.jit(evolution.score, static_argnums=3)
        program = score.lower(key, population, fitness, config).compile()
        return np.asarray(program(key, population, fitness)), program.as_text()


def test_a_population_is_dealt_out_even_if_four_does_not_divide_it(on_four):
    scores, program = on_four(_scores)

    np.testing.assert_array_equal(
        scores, -np.square(np.arange(70).reshape(10, 7)).sum(1)
    )
    # Ten members are padded to twelve, so each device's loop scores three.
    lengths = re.findall(r'"known_trip_count":\{"n":"(\d+)"', program)
    assert {"3", "10", "12"} & set(lengths) == {"3"}


def _through_rows(block):
    def doubled(block):
        block = split(block).swapaxes(0, 1)  # [time, batch, feature]
        return from_rows(as_rows(block, (3, 8)) @ (2 * np.eye(5)), (3, 8))

    with Team.of(4).working():
        program = jax.jit(doubled).lower(block).compile()
        found = program(block)
    return np.asarray(found), found.addressable_data(0).shape, program.as_text()


def test_a_time_by_batch_block_stays_divided_as_rows(on_four):
    block = np.arange(120, dtype="f").reshape(8, 3, 5)
    found, part, program = on_four(_through_rows, block)

    np.testing.assert_array_equal(found, 2 * block.swapaxes(0, 1))
    assert part == (3, 2, 5)
    assert not re.search("all-gather|all-to-all|collective", program)


def _runs():
    config = BehaviourConfig(steps=30, hidden=(8,), batch_size=32)
    return [
        ([Behaviour(replace(config, learning_rate=rate))], seed)
        for seed, rate in [(0, 0.01), (1, 0.01), (1, 0.9)]
    ]


def _swept(devices):
    """The results, and the shapes of the batches that a device draws."""
    data, compiled = TrainingData.of(dtr.read(matching_game())), sweeping._compiled()
    programs = []

    def spy(*arguments):
        if not programs:
            programs.append(compiled.lower(*arguments).compile().as_text())
        return compiled(*arguments)

    with patch.object(sweeping, "_compiled", lambda: spy):
        found = sweeping.sweep(_runs(), data, Team.of(devices))
    return found, set(re.findall(r"f32\[(\d+),32,8\]", programs[0]))


def test_a_sweep_gives_each_seed_and_dial_its_own_result(on_four):
    data = TrainingData.of(dtr.read(matching_game()))
    expected = [fit(stages, data, seed) for stages, seed in _runs()]

    together, runs_at_once = _swept(1)
    chex.assert_trees_all_close(together, expected, **ROUNDING)
    assert runs_at_once == {"3"}

    apart, runs_at_once = on_four(_swept, 4)
    chex.assert_trees_all_close(apart, expected, **ROUNDING)
    assert runs_at_once <= {"1"}


def test_a_sweep_refuses_runs_of_different_shapes():
    runs = [([Behaviour(BehaviourConfig(hidden=(n,)))], 0) for n in (4, 8)]
    with pytest.raises(dtr.InputError, match="seeds and dials alone"):
        sweeping.sweep(runs, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"devices": 0}, "devices is 0"),
        ({"devices": 999}, "that JAX finds"),
        ({"processes": 2}, "HOST:PORT"),
        ({"processes": 2, "coordinator": "127.0.0.1"}, "HOST:PORT"),
        ({"processes": 2, "process_id": 2}, "from 0"),
    ],
)
def test_a_team_that_cannot_be_is_refused(options, message, tmp_path):
    with pytest.raises(dtr.InputError, match=message):
        dtr.train("bc", matching_game(20), tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def _two_processes(home, method, changes, seeds=(0, 0), meanwhile=None):
    """Each one's status and messages. Each names a run folder of its own."""
    matching_game().to_parquet(data := home / "stays.parquet")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = "{}:{}".format(*free.getsockname())
    command = [sys.executable, "-m", "dtr_jax", "train", method, data, "--preset=quick"]
    command += [*set_flags(changes), "--processes=2", f"--coordinator={address}"]
    children = [
        subprocess.Popen(
            [*command, f"--process-id={n}", f"--seed={seed}", f"--out={home}/{n}"],
            env=os.environ | {"JAX_PLATFORMS": "cpu"},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        for n, seed in enumerate(seeds)
    ]
    try:
        if meanwhile:
            meanwhile(children)
        said = [child.communicate(timeout=240)[1] for child in children]
    finally:
        for child in children:
            child.kill()
    return [child.returncode for child in children], said


def test_two_processes_resume_a_run_and_one_writes_it(on_four, cloned, tmp_path):
    on_four(_stopped_on_four, tmp_path / "0")
    statuses, said = _two_processes(tmp_path, "bc", CLONING)

    assert statuses == [0, 0], said
    assert "resuming from step" in said[0]
    assert not (tmp_path / "1").exists()
    chex.assert_trees_all_close(dtr.load(tmp_path / "0").results, cloned, **ROUNDING)


@pytest.mark.slow
def test_both_processes_stop_with_the_reason(tmp_path):
    statuses, said = _two_processes(tmp_path, "bc", CLONING, seeds=(0, 1))
    assert statuses == [1, 1]
    assert all("the processes differ in their seed;" in text for text in said)

    (tmp_path / "0").write_text("notes")
    statuses, said = _two_processes(tmp_path, "bc", CLONING)
    assert statuses == [1, 1]
    assert all("already holds something else" in text for text in said)


@pytest.mark.slow
def test_ctrl_c_in_one_process_ends_both(tmp_path):
    def interrupt(children):
        next(line for line in children[0].stderr if "behaviour: step" in line)
        children[0].send_signal(signal.SIGINT)

    statuses, _ = _two_processes(tmp_path, "bc", {"steps": 50_000}, meanwhile=interrupt)
    assert statuses[0] == 130 and statuses[1] != 0


# Few steps, since rounding errors grow in training as any small change does.
SHORT = {"behaviour.steps": 20, "critic.steps": 20}
BRIEF = {
    "metro": TINY["metro"] | SHORT | {"refinement.steps": 20},
    "meddreamer": TINY["meddreamer"]
    | SHORT
    | {"world.steps": 5, "phase1.steps": 5, "phase2.steps": 5},
}


def _assert_as_on_one_device(run, method):
    """Where a gradient is all rounding error, Adam still takes a whole step."""
    found = dtr.load(run).results
    for stage, expected in _train(method, BRIEF[method]).items():
        gaps = np.abs(ravel_pytree(found[stage])[0] - ravel_pytree(expected)[0])
        assert (gaps < 1e-3).mean() > 0.999 and gaps.max() < 0.01, stage


@pytest.mark.slow
@pytest.mark.parametrize("method", BRIEF)
def test_a_whole_method_on_four_devices(on_four, method, tmp_path):
    on_four(_train, method, BRIEF[method], tmp_path, 4)
    _assert_as_on_one_device(tmp_path, method)


@pytest.mark.slow
def test_a_whole_method_in_two_processes(tmp_path):
    statuses, said = _two_processes(tmp_path, "metro", BRIEF["metro"])
    assert statuses == [0, 0], said
    _assert_as_on_one_device(tmp_path / "0", "metro")
