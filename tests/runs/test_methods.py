"""What must hold for every method, through the Python API."""

import dataclasses
import json
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter

import chex
import jax
import numpy as np
import pandas as pd
import pytest
import tomli_w
from helpers import TINY, matching_game, set_flags

import dtr_jax as dtr
from dtr_jax.data.files import read_file
from dtr_jax.data.task_file import task_to_dict
from dtr_jax.data.writing import write_table
from dtr_jax.learning import loop
from dtr_jax.runs import recorder
from dtr_jax.runs.folder import RunFolder
from dtr_jax.runs.methods import configure, find_method
from dtr_jax.settings import build

TASK = build(
    dtr.Task,
    {
        "treatments": {"drug": {"levels": [0, 5, 10]}},
        "constraints": [
            {
                "name": "high lab",
                "when": {"feature": "lab", "above": 62},
                "then": {"treatment": "drug", "at_most": 5},
            }
        ],
    },
)
FRESH = matching_game(200, seed=1)


def train(method, out=None, frame=None, **options):
    frame = matching_game(600) if frame is None else frame
    options = {"preset": "quick", "set": TINY[method], "task": TASK} | options
    return dtr.train(method, frame, out, **options)


@pytest.fixture(scope="module", params=list(TINY))
def trained(request, tmp_path_factory):
    """A run, and the names of the functions that were compiled for it."""
    compiled = Counter()

    def count(event, duration, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            compiled[fun_name] += 1

    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(count)
    run = train(request.param, tmp_path_factory.mktemp("run"))
    jax.monitoring.unregister_event_duration_listener(count)
    return run, compiled


@pytest.fixture
def run(trained):
    return trained[0]


def test_each_stage_compiles_its_step_once(trained):
    run, compiled = trained
    assert compiled["jit(advance)"] == len(run.results) - 1 >= 4  # Less the scaler.


def test_a_reward_for_the_action_just_taken_is_learned_within_the_rules(run):
    advice = run.predict(FRESH)
    last_lab = FRESH.groupby("episode_id").lab.ffill()
    barred = last_lab > 62

    assert (advice.action == FRESH.sign + 1)[~barred].mean() > 0.97
    # The logs break the rule, and breaking it would pay.
    assert (FRESH.sign[barred] == 1).sum() > 10
    assert (advice.p_2[barred] == 0).all()
    assert (advice.filter(like="p_").sum(axis=1) == 1).all()
    assert (advice.drug == 5 * advice.action).all()
    assert ((advice.unchecked_rules == "high lab") == last_lab.isna()).all()


@pytest.mark.parametrize("step", [0, 1, 3])
def test_advice_ignores_later_rows_rewards_and_the_current_action(run, step):
    position = FRESH.groupby("episode_id").cumcount()
    changed = FRESH.assign(reward=7 - FRESH.reward)
    changed.loc[position >= step, "action"] = (FRESH.action + 1) % 3
    changed.loc[position > step, ["sign", "lab"]] = [-4.0, 99.0]
    changed.loc[position > step, "time"] += 50
    past = position <= step
    cut = (
        FRESH[past]
        .drop(columns="reward")
        .assign(action=FRESH.action.where(position < step))
    )

    expected = run.predict(FRESH)

    pd.testing.assert_frame_equal(run.predict(changed)[past], expected[past])
    pd.testing.assert_frame_equal(run.predict(cut), expected[past])
    assert not run.predict(changed).action.equals(expected.action)


def test_advice_comes_in_the_order_of_the_input(run):
    shuffled = FRESH.sample(frac=1, random_state=0)[FRESH.columns[::-1]]
    pd.testing.assert_frame_equal(
        run.predict(shuffled), run.predict(FRESH).loc[shuffled.index]
    )


def test_a_table_without_times_is_refused_by_a_run_trained_with_them(run):
    untimed = FRESH.drop(columns="time")
    for table in (untimed, dtr.read(untimed)):
        with pytest.raises(dtr.InputError, match="'time'"):
            run.predict(table)


def test_a_run_trained_without_times_reads_only_their_order(run):
    untimed = dataclasses.replace(
        run, manifest=dataclasses.replace(run.manifest, timed=False)
    )
    episodes = untimed.read(FRESH, None, decisions_open=True)
    np.testing.assert_array_equal(episodes.hours, episodes.position)


def test_data_with_other_rules_or_treatments_than_the_runs_is_refused(run):
    (rule,) = TASK.constraints
    stricter = dataclasses.replace(rule, when=dataclasses.replace(rule.when, above=40))
    with pytest.raises(dtr.InputError, match="rules that the run lacks"):
        run.predict(dtr.read(FRESH, dataclasses.replace(TASK, constraints=(stricter,))))
    with pytest.raises(dtr.InputError, match="other names"):
        run.predict(FRESH, dtr.Task(treatments={"fluid": TASK.treatments["drug"]}))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_advice_replaces_earlier_advice_but_never_records(run, tmp_path, suffix):
    advice, records = tmp_path / f"advice.{suffix}", tmp_path / f"stays.{suffix}"
    write_table(FRESH, records)
    before = records.read_bytes()

    dtr.predict(run, FRESH[:5], advice)
    dtr.predict(run, FRESH, advice)
    with pytest.raises(dtr.InputError, match="other than advice"):
        dtr.predict(run, FRESH, records)

    assert records.read_bytes() == before
    assert len(read_file(advice, dtr.Task()).rows) == len(FRESH)


def test_the_test_split_does_not_touch_training(run):
    frame = matching_game(600)
    episodes = dtr.read(frame)
    test = frame.episode_id.isin(episodes.ids[episodes.in_split("test")])
    frame.loc[test, ["sign", "reward"]] = [9.0, -50.0]
    other = train(run.manifest.method, frame=frame)
    chex.assert_trees_all_equal(other.results, run.results)


@pytest.mark.parametrize("saves", [16, 35])
def test_an_interrupted_run_resumes_to_the_same_weights(
    run, saves, tmp_path, monkeypatch, capsys
):
    method, save, left = run.manifest.method, RunFolder.save, iter(range(saves))

    def save_or_stop(folder, checkpoint):
        if next(left, None) is None:
            raise KeyboardInterrupt
        save(folder, checkpoint)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(recorder, "CHECKPOINT_SECONDS", 0)
        patch.setattr(RunFolder, "save", save_or_stop)
        train(method, tmp_path)
    with pytest.raises(dtr.InputError, match="not finished"):
        dtr.load(tmp_path)
    train(method, tmp_path)

    assert "resuming from step" in capsys.readouterr().err
    chex.assert_trees_all_equal(dtr.load(tmp_path).results, run.results)
    metrics = [(path / "metrics.jsonl").read_text() for path in (tmp_path, run.path)]
    assert metrics[0] == metrics[1]


def test_a_run_has_one_writer_and_resumes_once_that_is_killed(run, tmp_path, capsys):
    method, out = run.manifest.method, tmp_path / "run"
    matching_game(600).to_csv(tmp_path / "stays.csv", index=False)
    (tmp_path / "task.toml").write_text(tomli_w.dumps(task_to_dict(TASK)))
    command = [sys.executable, "-m", "dtr_jax", "train", method, "stays.csv"]
    command += ["--out=run", "--task=task.toml", "--preset=quick"]

    with subprocess.Popen([*command, *set_flags(TINY[method])], cwd=tmp_path) as child:
        try:
            while child.poll() is None and not RunFolder(out).checkpoints.steps():
                time.sleep(0.01)
            child.send_signal(signal.SIGSTOP)  # So that it cannot finish meanwhile.
            with pytest.raises(dtr.InputError, match="another process is training"):
                train(method, out)
        finally:
            child.kill()

    chex.assert_trees_all_equal(train(method, out).results, run.results)
    assert "resuming from step" in capsys.readouterr().err


def test_a_finished_run_returns_at_once_and_other_settings_are_refused(
    run, monkeypatch
):
    method = run.manifest.method
    monkeypatch.setattr(loop, "_run_stage", None)
    chex.assert_trees_all_equal(train(method, run.path).results, run.results)
    with pytest.raises(dtr.InputError, match=r"critic\.waves is 64, not 65"):
        train(method, run.path, set=TINY[method] | {"critic.waves": 65})
    with pytest.raises(dtr.InputError, match="the data or its task differs"):
        train(method, run.path, matching_game(601))


def test_awkward_data_still_gives_the_right_advice(run):
    frame = matching_game(600)  # A sixth of its stays have one row.
    frame["action"] = frame.action.replace(1, 0)  # Action 1 is never seen.
    frame["reward"] = 3e38 * (frame.action == frame.sign + 1)  # Returns overflow.
    frame["lab"] = 7 + 0 * frame.lab
    frame.loc[::400, "sign"] = 1e30
    frame.loc[1::400, "sign"] = -9999

    awkward = train(run.manifest.method, frame=frame)

    advice = awkward.predict(FRESH.assign(lab=-3e38, action=FRESH.action.replace(1, 0)))
    assert (advice.action == FRESH.sign + 1)[FRESH.sign != 0].mean() > 0.97
    assert set(advice.action) == {0, 2}


@pytest.mark.parametrize("method", list(TINY))
@pytest.mark.slow
def test_single_rows_with_tiny_rewards_and_an_empty_feature_are_learned(method):
    frame = matching_game(2000, longest=1).assign(empty=np.nan)
    run = train(method, frame=frame.assign(reward=1e-30 * frame.reward), task=None)
    fresh = matching_game(500, seed=1, longest=1).assign(empty=3e38)
    assert (run.predict(fresh).action == fresh.sign + 1).mean() > 0.97


def test_an_exported_policy_gives_the_advice_of_predict(run, tmp_path):
    dtr.export(run, tmp_path / "policy.jax")
    stored = (tmp_path / "policy.jax").read_bytes()
    policy = jax.export.deserialize(bytearray(stored))
    stay, row = (
        pd.factorize(FRESH.episode_id)[0],
        FRESH.groupby("episode_id").cumcount(),
    )
    columns = {}
    for name in ("time", "action", "sign", "lab"):
        columns[name] = np.zeros((200, 6), "i" if name == "action" else "f")
        columns[name][stay, row] = FRESH[name]

    found, advice = jax.device_get(policy.call(columns)), run.predict(FRESH)

    assert policy.platforms == ("cpu", "cuda")
    assert b"portable.py" not in stored
    np.testing.assert_array_equal(found["action"][stay, row], advice.action)
    np.testing.assert_array_equal(found["doses"]["drug"][stay, row], advice.drug)
    np.testing.assert_array_equal(
        found["probabilities"][stay, row], advice.filter(like="p_")
    )


def test_evaluation_notices_stays_that_the_run_trained_on(run):
    unseen = matching_game(1500, seed=2, longest=2).assign(behavior_prob=1 / 3)
    assert dtr.evaluate(run, unseen, split="all").verdict == "better"

    own = matching_game(600).assign(behavior_prob=1 / 3)
    result = dtr.evaluate(run.path, own, split="all")
    assert result.verdict == "unknown"
    assert "trained or validated on 540" in result.reasons[0]

    renamed = own.assign(episode_id="new " + own.episode_id)
    assert "trained or validated" in dtr.evaluate(run, renamed, split="all").reasons[0]


def test_a_run_holds_no_ids_and_opens_wherever_it_is_copied(run, tmp_path):
    copy = shutil.copytree(run.path, tmp_path / "copy")
    assert not any(b"0-0001" in f.read_bytes() for f in copy.rglob("*") if f.is_file())
    pd.testing.assert_frame_equal(dtr.load(copy).predict(FRESH), run.predict(FRESH))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 99}, "upgrade dtr-jax"), ({"method": "this:s"}, "never imports code")],
)
def test_a_run_that_cannot_be_opened_says_why(run, tmp_path, change, message):
    manifest = json.loads((run.path / "run.json").read_text())
    (tmp_path / "run.json").write_text(json.dumps(manifest | change))
    with pytest.raises(dtr.InputError, match=message):
        dtr.load(tmp_path)


@pytest.mark.parametrize("method", list(TINY))
def test_the_reward_is_also_learned_without_the_critics_help(method):
    unanchored = {
        "metro": {"refinement.anchor_weight": 0, "refinement.advantage_scale": 1},
        "meddreamer": {
            "world.steps": 1500,
            "world.free_nats": 1,
            "phase1.anchor_weight": 0,
            "phase1.learning_rate": 1e-3,
            "phase2": {"anchor_weight": 0, "steps": 300, "learning_rate": 3e-3},
        },
    }
    changes = TINY[method] | {"support": 0} | unanchored[method]
    if method == "metro":  # One generation from random weights knows nothing yet.
        changes |= {"search.start": "random", "search.generations": 1}
    run = train(method, set=changes, task=None)
    assert (run.predict(FRESH).action == FRESH.sign + 1).mean() > 0.95


def test_the_paper_presets_have_the_papers_sizes():
    dreamer = find_method("meddreamer").presets["paper"]
    assert dataclasses.astuple(dreamer.network)[:8] == (
        32,
        "all",
        256,
        32,
        32,
        512,
        2,
        255,
    )
    parts = dreamer.world, dreamer.phase1, dreamer.phase2
    assert {(part.batch_size, part.length) for part in parts} == {(64, 50)}
    assert [part.learning_rate for part in parts] == [1e-4, 1e-4, 1e-5]
    assert (dreamer.phase1.horizon, dreamer.phase2.horizon) == (10, 15)
    metro = find_method("metro").presets["paper"]
    assert (metro.search.population_size, metro.search.generations) == (100, 200)
    assert metro.behaviour.hidden == (64, 64)


@pytest.mark.parametrize(
    ("method", "steps"),
    [
        ("meddreamer", ["world.steps", "phase1.steps", "phase2.steps"]),
        ("metro", ["behaviour.steps", "search.generations", "refinement.steps"]),
    ],
)
@pytest.mark.slow
def test_the_paper_presets_run_at_full_size(method, steps):
    data = dtr.simulate("icu-sepsis-sparse", episodes=100)
    run = dtr.train(method, data, preset="paper", set=dict.fromkeys(steps, 2))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(run.results))
    assert len(run.predict(data)) == len(data.action)


def test_settings_are_laid_over_the_preset_in_order(tmp_path):
    file = tmp_path / "config.toml"
    file.write_text("support = 0.3\n[search]\ngenerations = 7\nstates = 9")
    changes = ["search.states=11", "search.start=random", "behaviour.hidden=[8, 4]"]

    config = configure(find_method("metro"), "quick", file, changes)

    search = config.search
    assert (search.population_size, search.generations, search.states) == (20, 7, 11)
    assert (config.support, search.start, config.behaviour.hidden) == (
        0.3,
        "random",
        (8, 4),
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("search.generatons=3", "did you mean 'search.generations'"),
        ("search.population_size=3", "population_size is 3"),
        ("support=nan", "support is nan"),
        ("refinement.steps=many", "refinement.steps: .*integer"),
        ("support", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named(change, message):
    with pytest.raises(dtr.InputError, match=message):
        configure(find_method("metro"), "quick", None, [change])
