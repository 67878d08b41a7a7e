import dataclasses
import hashlib
import struct

import numpy as np
import openpyxl
import pandas as pd
import pytest

from dtr_jax.data.constraints import Constraint, Then, When
from dtr_jax.data.dataset import to_frame, write_dataset
from dtr_jax.data.digest import count_known, digest, fingerprints_of, stay_fingerprints
from dtr_jax.data.reading import read
from dtr_jax.data.splits import hash_split
from dtr_jax.data.task import Task, Treatment
from dtr_jax.data.writing import write_table
from dtr_jax.errors import InputError

IDS = ["007", "7", "NA", "=1+1", "'=2", "-5", "@a", 'say "x", y', "é\nz"]
TASK = Task(
    discount=0.9,
    treatments={"b": Treatment(levels=(0, 1.5)), "a": Treatment(levels=(0, 10))},
    constraints=(
        Constraint(
            name="r",
            when=When(feature="x", below=0),
            then=Then(treatment="a", at_most=0),
        ),
    ),
)


def random_frame(seed):
    rng = np.random.default_rng(seed)
    stay = np.repeat(np.arange(len(IDS)), rng.integers(1, 5, len(IDS)))
    size = len(stay)
    minutes = rng.permutation(size) * 45
    stamps = np.datetime64("2150-03-01") + minutes.astype("timedelta64[m]")
    x = rng.normal(size=size) * 10.0 ** rng.integers(-30, 30, size)
    frame = {
        "episode_id": np.array(IDS)[stay],
        "patient_id": stay // 2,
        "time": stamps if seed % 2 else minutes / 60,
        "action": rng.integers(0, 3, size),
        "reward": rng.normal(size=size),
        "behavior_prob": rng.uniform(0.1, 1, size),
        "outcome": stay % 2,
        "x": np.where(rng.random(size) < 0.3, np.nan, x),
        "never": np.nan,
    }
    return pd.DataFrame(frame).sample(frac=1, random_state=seed)


@pytest.mark.parametrize("seed", range(4))
def test_a_dataset_reads_back_bit_for_bit(seed, tmp_path, assert_same):
    data = read(random_frame(seed), TASK)
    data = dataclasses.replace(data, terminal=np.arange(len(data)) % 3 > 0)

    write_dataset(data, tmp_path)

    assert_same(read(tmp_path), data)
    assert list(read(tmp_path).task.treatments) == ["b", "a"]
    assert (tmp_path / "task.toml").read_text().startswith("format = 1\n")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx", "parquet"])
@pytest.mark.parametrize("seed", range(2))
def test_form_and_row_order_change_nothing(seed, suffix, tmp_path, assert_same):
    data = read(random_frame(seed))
    write_table(to_frame(data)[::-1], tmp_path / f"a.{suffix}")

    again = read(tmp_path / f"a.{suffix}")

    assert_same(again, data, but=["row"])
    assert digest(again) == digest(data)


def test_a_task_that_renamed_columns_is_not_applied_twice(tmp_path, assert_same):
    frame = random_frame(0).rename(columns={"action": "dose"}).assign(action="text")
    frame = frame.drop(columns="patient_id").rename(
        columns={"episode_id": "patient_id"}
    )
    columns = {"episode_id": "patient_id", "action": "dose"}
    data = read(frame, Task(columns=columns, ignore=("action", "never")))
    data = dataclasses.replace(data, num_actions=7)

    write_dataset(data, tmp_path / "data")

    assert_same(read(tmp_path / "data"), data)
    assert read(tmp_path / "data", Task(discount=0.5)).task == Task(discount=0.5)


def test_a_folder_is_never_overwritten(tmp_path):
    data = read(random_frame(0))
    write_dataset(data, tmp_path / "data")
    write_dataset(data, tmp_path / "data")

    for folder in (tmp_path / "data", tmp_path, tmp_path / "data" / "task.toml"):
        with pytest.raises(InputError, match="already holds"):
            write_dataset(read(random_frame(2)), folder)
    assert digest(read(tmp_path / "data")) == digest(data)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_a_failed_write_leaves_nothing(tmp_path, monkeypatch):
    def fail(*args, **kwargs):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("pathlib.Path.write_text", fail)
    with pytest.raises(InputError, match="No space"):
        write_dataset(read(random_frame(0)), tmp_path / "data")
    assert not any(tmp_path.iterdir())


def test_a_hand_made_folder_is_format_1_and_a_newer_one_is_refused(tmp_path):
    random_frame(0).to_parquet(tmp_path / "steps.parquet")
    (tmp_path / "task.toml").write_text("")
    assert read(tmp_path).features == ("x", "never")

    (tmp_path / "task.toml").write_text("format = 2\nnew_key = 1")
    with pytest.raises(InputError, match=r"format 2.*upgrade"):
        read(tmp_path, Task())


def test_text_never_becomes_a_formula(tmp_path):
    frame = pd.DataFrame({"=id": ["=1+1", "007", "-5"], "p": [-0.5, 0, 1]})
    write_table(frame, tmp_path / "a.csv")
    write_table(frame, tmp_path / "a.xlsx")

    assert (tmp_path / "a.csv").read_text() == "'=id,p\n'=1+1,-0.5\n007,0.0\n-5,1.0\n"
    cells = openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]
    assert [cell.value for cell in cells] == ["=id", "=1+1", "007", "-5"]
    assert {cell.data_type for cell in cells} == {"s"}
    assert frame["=id"][0] == "=1+1"


def test_the_digest_follows_the_content():
    frame = random_frame(0)
    changed = [
        frame.assign(**{name: 1}) for name in ("x", "reward", "action", "outcome")
    ]
    digests = {digest(read(table)) for table in (frame, *changed)}
    assert len(digests | {digest(read(frame, TASK))}) == 6


def test_fingerprints_hash_the_bytes_that_stored_runs_rely_on(read_text):
    ours = stay_fingerprints(
        read_text("episode_id,action,reward,x,y\na,3,0,1,\na,2,0,5,5")
    )

    def hashed(data):
        return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little")

    contents = struct.pack("<ff??", 1, 0, True, False), struct.pack("<ii", 3, 2)
    assert ours[:, 0].tolist() == [hashed(b"a") ^ hashed(part) for part in contents]

    stay = read_text("episode_id,action,reward,x\na,3,0,1\na,2,0,")
    whole = hashed(struct.pack("<ff??ii", 1, 0, True, False, 3, 2))
    assert fingerprints_of(stay)[:2].tolist() == [whole % 8, 8]


def test_stays_are_recognised_after_rounding_but_not_by_reused_ids():
    def cohort(seed):
        generator = np.random.default_rng(seed)
        columns = {"action": generator.integers(2, size=900), "reward": 0}
        columns |= {"episode_id": np.arange(900) // 2, "x": generator.normal(size=900)}
        return pd.DataFrame(columns)

    padded = cohort(0).assign(
        episode_id=lambda frame: frame.episode_id.map("{:04}".format)
    )
    known = stay_fingerprints(read(padded))

    assert count_known(read(cohort(0).round(2)), known) == 450
    assert count_known(read(pd.concat([cohort(0)[:6], cohort(1)[6:]])), known) == 3
    assert count_known(read(cohort(1)), known) == 0


@pytest.mark.parametrize("kinds", [3, 100, 225, 500, 10**6])
def test_renamed_stays_are_recognised_and_lookalikes_are_not(kinds):
    # With 225 kinds, a record is expected once in the 450 stays that a run uses,
    # which is when other patients' match most often.
    def cohort(seed, name):
        generator = np.random.default_rng(seed)
        columns = {"episode_id": [f"{name}{i}" for i in range(500)], "reward": 0}
        columns |= {"action": generator.integers(2, size=500)}
        return read(pd.DataFrame(columns | {"x": generator.integers(kinds, size=500)}))

    known = fingerprints_of(cohort(0, "a"))

    assert not any(count_known(cohort(seed, "b"), known) for seed in range(1, 11))
    if kinds == 10**6:
        assert count_known(cohort(0, "b"), known) == pytest.approx(450, abs=10)
        assert count_known(cohort(0, "b"), stay_fingerprints(cohort(0, "a"))) == 0


@pytest.mark.parametrize(
    ("count", "sizes"),
    [(1, [1, 0, 0]), (2, [2, 0, 0]), (3, [1, 1, 1]), (100, [80, 10, 10])],
)
def test_the_default_split_keeps_patients_whole(count, sizes):
    patients = np.array([f"p{number}" for number in range(count)], object)

    split = hash_split(np.concatenate([patients, patients[::-1]]))

    assert np.bincount(split[:count], minlength=3).tolist() == sizes
    assert split.tolist() == split[::-1].tolist()
