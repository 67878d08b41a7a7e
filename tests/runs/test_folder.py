"""A run folder under damage, a full disk, and later versions of its method."""

import dataclasses
import errno
import json
import os
import resource
import shutil
import signal
import struct
import sys
import threading
import time
from unittest.mock import Mock

import chex
import jax
import numpy as np
import pytest
import wandering
from helpers import matching_game
from tensorboardX.proto.event_pb2 import Event
from wandering import Wander

import dtr_jax as dtr
from dtr_jax.api import training
from dtr_jax.runs import checkpoints, recorder
from dtr_jax.runs.folder import RunFolder
from dtr_jax.settings import build

NAME = "wandering:TOY"
STAYS = dtr.read(matching_game(20))


def train(out, data=STAYS, **options):
    return dtr.train(NAME, data, out, **options)


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit_manifest(folder, edit):
    manifest = json.loads((folder / "run.json").read_text())
    edit(manifest)
    (folder / "run.json").write_text(json.dumps(manifest))


def as_format_1(folder):
    def edit(manifest):
        del manifest["stages"], manifest["environments"]
        manifest["format"] = 1

    edit_manifest(folder, edit)
    for hashes in folder.rglob("SHA256SUMS"):
        hashes.unlink()


def stop_at(step, folder, **options):
    save = RunFolder.save

    def save_then_stop(folder, checkpoint):
        save(folder, checkpoint)
        if checkpoint.step == step:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "save", save_then_stop)
        train(folder, **options)


@pytest.fixture(autouse=True, scope="module")
def a_checkpoint_at_every_step():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recorder, "CHECKPOINT_SECONDS", 0)
        yield


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken"))


@pytest.fixture
def copy(unbroken, tmp_path):
    return shutil.copytree(unbroken.path, tmp_path / "copy")


def assert_resumes(folder, unbroken):
    chex.assert_trees_all_equal(train(folder).results, unbroken.results)
    chex.assert_trees_all_equal(dtr.load(folder, NAME).results, unbroken.results)
    assert RunFolder(folder).metrics() == RunFolder(unbroken.path).metrics()


def test_a_run_records_what_made_it_and_not_where_it_lies(unbroken):
    manifest = json.loads((unbroken.path / "run.json").read_text())
    (environment,) = manifest["environments"]

    assert manifest["stages"] == {"first": 3, "second": 3}
    assert environment["versions"]["jax"] == jax.__version__
    assert environment["device"] == jax.devices()[0].device_kind
    assert RunFolder(unbroken.path).checkpoints.steps() == [3, 6]
    assert not any(bytes(unbroken.path) in b for b in files(unbroken.path).values())


def test_a_flipped_bit_in_any_file_of_a_checkpoint_is_noticed(copy):
    stored = {path: b for path, b in files(copy / "checkpoints" / "6").items() if b}
    assert len(stored) > 5
    for path, data in stored.items():
        path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
        with pytest.raises(dtr.InputError, match=r"checkpoints.6 is damaged"):
            dtr.load(copy, NAME)
        path.write_bytes(data)
    (copy / "checkpoints" / "6" / ".DS_Store").write_text("of a file manager")
    dtr.load(copy, NAME)


@pytest.mark.parametrize("hashed", [True, False])
@pytest.mark.parametrize("damaged", [[6], [3, 6]])
def test_damaged_checkpoints_are_named_kept_and_made_again(
    copy, unbroken, damaged, hashed, capsys
):
    if not hashed:
        as_format_1(copy)
    for step in damaged:
        (copy / f"checkpoints/{step}/default/_METADATA").write_text("{")

    assert_resumes(copy, unbroken)

    said = capsys.readouterr().err
    assert ("resuming from step 3" in said) == (damaged == [6])
    for step in damaged:
        assert f"{step} is damaged" in said
        assert (copy / f"checkpoints/{step}.damaged/default/_METADATA").exists()


def test_damage_within_a_stage_costs_one_checkpoint(tmp_path, unbroken, capsys):
    stop_at(5, tmp_path)
    shutil.rmtree(tmp_path / "checkpoints/5/default/d")
    assert_resumes(tmp_path, unbroken)
    assert "5 is damaged\nresuming from step 4" in capsys.readouterr().err
    assert sorted(os.listdir(tmp_path / "checkpoints")) == ["3", "6"]


def test_no_kill_leaves_a_finished_run_with_a_stages_state(
    tmp_path, unbroken, monkeypatch
):
    stop_at(5, tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            checkpoints.Checkpoints, "_drop", Mock(side_effect=KeyboardInterrupt)
        )
        train(tmp_path)

    assert_resumes(tmp_path, unbroken)
    assert sorted(os.listdir(tmp_path / "checkpoints")) == ["3", "6"]


@pytest.mark.parametrize("room", [0, 200, 10_000])
def test_a_write_that_finds_no_room_is_named_and_loses_nothing(
    tmp_path, unbroken, room
):
    stop_at(2, tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(dtr.InputError, match=r"cannot write .*: File too large"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            train(tmp_path, progress=False)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert RunFolder(tmp_path).checkpoints.steps() == [1, 2]
    assert_resumes(tmp_path, unbroken)


def test_a_disk_that_fills_under_orbax_leaves_no_checkpoint(tmp_path, monkeypatch):
    def fail(manager, step, args):
        (manager.directory / str(step)).mkdir()
        raise ValueError(f"RESOURCE_EXHAUSTED: OS error {errno.ENOSPC}")

    monkeypatch.setattr(checkpoints.ocp.CheckpointManager, "save", fail)
    with pytest.raises(dtr.InputError, match=r"cannot write .*RESOURCE_EXHAUSTED"):
        train(tmp_path)
    assert not any((tmp_path / "checkpoints").iterdir())


def test_ctrl_c_lets_a_write_end_before_it_is_cleared(tmp_path, monkeypatch):
    save, ended = checkpoints.ocp.CheckpointManager.save, []

    def interrupt_then_save(manager, step, args):
        time.sleep(0.05)  # Until the caller waits.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        ended.append(save(manager, step, args=args))

    monkeypatch.setattr(checkpoints.ocp.CheckpointManager, "save", interrupt_then_save)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path)
    signal.signal(signal.SIGINT, before)

    assert ended == [True]
    assert not any((tmp_path / "checkpoints").iterdir())


@pytest.mark.parametrize("begun", [False, True])
def test_what_a_kill_leaves_half_written_is_cleared(tmp_path, unbroken, begun):
    drafts = [tmp_path / ".dtr-1f"]
    if begun:
        stop_at(4, tmp_path)
        drafts.append(tmp_path / "checkpoints" / ".dtr-2e")
        with (tmp_path / "metrics.jsonl").open("a") as file:
            file.write('{"step": 5, "sec')
    for draft in drafts:
        (draft / "5").mkdir(parents=True)

    assert_resumes(tmp_path, unbroken)
    assert not any(draft.exists() for draft in drafts)


def test_a_finished_run_is_returned_without_its_lock_or_a_write(copy, unbroken):
    with RunFolder(copy).locked():
        before = files(copy)
        chex.assert_trees_all_equal(train(copy).results, unbroken.results)
        assert files(copy) == before


def test_an_empty_working_directory_can_be_the_run(unbroken, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train(".")
    chex.assert_trees_all_equal(dtr.load(".", NAME).results, unbroken.results)


def test_a_missing_device_is_not_taken_for_damage(copy, monkeypatch):
    monkeypatch.setattr(jax, "devices", Mock(side_effect=RuntimeError("no plugin")))
    with pytest.raises(dtr.InputError, match=r"no plugin.*\[cuda\]"):
        dtr.load(copy, NAME)


def test_lost_fingerprints_are_named_and_made_again(copy, unbroken):
    (copy / "fingerprints.npy").write_text("x")
    with pytest.raises(dtr.InputError, match="repeat the run's train command"):
        dtr.load(copy, NAME)
    train(copy)
    assert dtr.load(copy, NAME).fingerprints.tolist() == unbroken.fingerprints.tolist()


def test_a_manifest_that_has_lost_a_feature_is_refused(copy):
    edit_manifest(copy, lambda manifest: manifest["features"].pop())
    with pytest.raises(dtr.InputError, match="lists other features"):
        dtr.load(copy, NAME)


def test_a_last_update_that_is_not_a_number_stops_the_run(tmp_path):
    with pytest.raises(dtr.InputError, match="'first' diverged before step 2"):
        train(tmp_path, set={"steps": 2, "drift": np.nan})
    assert RunFolder(tmp_path).checkpoints.latest(print).step == 1


def test_running_out_of_memory_is_a_message(monkeypatch):
    def exhaust(*_):
        raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating")

    monkeypatch.setattr(training, "fit", exhaust)
    with pytest.raises(dtr.InputError, match="lower the batch or network sizes"):
        train(None)


def test_a_finished_run_that_is_older_than_a_key_is_still_the_same_run(copy, tmp_path):
    as_format_1(copy)
    edit_manifest(copy, lambda manifest: manifest["config"].pop("drift"))
    moved = dataclasses.replace(STAYS, source=tmp_path / "moved.csv")

    train(copy, preset="drifting", set={"drift": 0})  # The key's default.
    run = train(copy, moved, preset="drifting")  # The preset's value.
    with pytest.raises(dtr.InputError, match=r"drift is 0\.0, not 0\.25"):
        train(copy, set={"drift": 0.25})

    stored = json.loads((copy / "run.json").read_text())
    assert run.manifest.config == stored["config"] == {"steps": 3}
    assert (stored["format"], stored["data_path"]) == (1, str(moved.source))
    assert "environments" not in stored


def test_an_unfinished_run_that_is_older_than_a_key_needs_its_default(
    tmp_path, unbroken
):
    stop_at(4, tmp_path)
    as_format_1(tmp_path)
    edit_manifest(tmp_path, lambda manifest: manifest["config"].pop("drift"))

    with pytest.raises(dtr.InputError, match=r"drift is 0\.0, not 0\.5"):
        train(tmp_path, preset="drifting")
    assert_resumes(tmp_path, unbroken)


def test_a_run_with_a_key_from_a_later_version_says_so(copy):
    edit_manifest(copy, lambda manifest: manifest["config"].update(future=1))
    with pytest.raises(dtr.InputError, match="do not fit this version"):
        dtr.load(copy, NAME)


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize(
    "stages",
    [
        [("first", 3, 3), ("second", 3, 3), ("third", 3, 3)],
        [("first", 2, 3), ("second", 4, 3)],
        [("second", 3, 3), ("first", 3, 3)],
        [("first", 3, 4), ("second", 3, 4)],
    ],
    ids=["added", "lengths", "order", "state"],
)
def test_a_run_whose_stages_have_changed_does_not_resume(
    tmp_path, monkeypatch, stages, old, request
):
    # Format 1 does not list the stages, so there a change shows only once it is past.
    stop_at(3 if old and "state" not in request.node.name else 2, tmp_path)
    if old:
        as_format_1(tmp_path)
    later = [Wander(name, wandering.Config(n), size) for name, n, size in stages]
    method = dataclasses.replace(wandering.TOY, stages=lambda config: later)
    monkeypatch.setattr(wandering, "TOY", method)
    before = files(tmp_path / "checkpoints")

    with pytest.raises(dtr.InputError, match="that version, or train in a new folder"):
        train(tmp_path)
    assert files(tmp_path / "checkpoints") == before


def test_a_resumed_run_lists_each_environment(tmp_path):
    stop_at(2, tmp_path)
    edit_manifest(tmp_path, lambda run: run["environments"][0].update(device="other"))
    devices = [one.device for one in train(tmp_path).manifest.environments]
    assert devices == ["other", jax.devices()[0].device_kind]


def events(folder):
    """Each record is a length, a checksum, an event and another checksum."""
    (data,) = files(folder / "tensorboard").values()
    while data:
        (size,) = struct.unpack("<Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        yield from ((event.step, v.tag, v.simple_value) for v in event.summary.value)


def test_tensorboard_events_hold_each_metric_once(tmp_path, copy):
    stop_at(4, tmp_path / "resumed", tensorboard=True)
    expected = [
        (step, name, value)
        for name, series in RunFolder(copy).metrics().items()
        for step, value in zip(*series, strict=True)
    ]
    assert len(expected) == 6
    for folder in (tmp_path / "resumed", copy):
        train(folder, tensorboard=True)
        assert list(events(folder)) == expected


def test_a_missing_extra_is_named_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(dtr.InputError, match=r"dtr-jax\[tensorboard\]"):
        train(tmp_path / "run", tensorboard=True)
    assert not any(tmp_path.iterdir())


def test_an_export_replaces_an_export_and_nothing_else(unbroken, tmp_path):
    for _ in range(2):
        dtr.export(unbroken, tmp_path / "policy.jax")
    (tmp_path / "stays.csv").write_text("episode_id,action\n")
    for other in (tmp_path / "stays.csv", tmp_path):
        with pytest.raises(dtr.InputError, match="other than an exported policy"):
            dtr.export(unbroken, other)


def test_an_export_gives_no_action_where_the_rules_clash():
    rules = [
        {
            "name": side,
            "when": {"feature": "lab", "above": 900},
            "then": {"treatment": "drug", side: dose},
        }
        for side, dose in (("at_most", 0), ("at_least", 5))
    ]
    raw = {"treatments": {"drug": {"levels": [0, 5, 10]}}, "constraints": rules}
    untimed = matching_game(20).drop(columns="time")
    policy = dtr.export(train(None, untimed, task=build(dtr.Task, raw)))
    lab, zeros = np.float32([[50, 999, np.nan]]), np.zeros((1, 3), np.int32)

    found = policy.call({"lab": lab, "sign": 0 * lab, "action": zeros})

    assert (found["action"] == -1).tolist() == [[False, True, True]]
    assert np.isnan(found["doses"]["drug"]).tolist() == [[False, True, True]]


@pytest.mark.parametrize("size", [1e3, -1e30])
def test_a_reward_that_dwarfs_the_rest_is_named(size, capsys):
    frame = matching_game(20).assign(split="train")
    frame.loc[0, "reward"] = size
    if size > 0:
        train(None, frame)
        assert "column 'reward' holds 1000 in stay '0-0000'" in capsys.readouterr().err
    else:
        with pytest.raises(dtr.InputError, match=r"column 'reward' holds -1e\+30"):
            train(None, frame)


def test_a_profile_traces_steps_and_leaves_the_run_as_it_would_be(tmp_path, unbroken):
    run = train(tmp_path, profile=True)
    traces = sorted(tmp_path.glob("profile/*/plugins/profile/*/*.xplane.pb"))
    assert [trace.parts[-5] for trace in traces] == sorted(run.manifest.stages)
    assert all(b"advance" in trace.read_bytes() for trace in traces)
    assert_resumes(tmp_path, unbroken)
