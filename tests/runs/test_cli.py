"""The commands. Most run in this process; a few check one of their own."""

import json
import logging
import os
import shutil
from pathlib import Path

import jax
import pandas as pd
import pytest
from helpers import TINY, dtr_command, dtr_process, matching_game, set_flags
from jax._src import hardware_utils, xla_bridge

import dtr_jax as dtr
from dtr_jax.backend import name_the_extra

EXAMPLES = Path(__file__).parents[2] / "examples"
FAULTY = """from dataclasses import replace
from wandering import TOY
NO_DEFAULT = replace(TOY, presets={"quick": TOY.presets["default"]})
TWICE = replace(TOY, stages=lambda config: TOY.stages(config) * 2)
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def without_a_gpu():
    if jax.default_backend() != "cpu" or hardware_utils.has_visible_nvidia_gpu():
        pytest.skip("needs a machine without a GPU")


def succeed(*arguments):
    done = dtr_command(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def train(method, data, out):
    flags = set_flags(TINY[method])
    return succeed("train", method, data, "--out", out, "--preset=quick", *flags)


def test_both_methods_on_real_icu_stays(tmp_path):
    if "DTR_TEST_DATA" not in os.environ:
        pytest.skip("set DTR_TEST_DATA to a folder that holds tables/icu-demo.csv")
    table = Path(os.environ["DTR_TEST_DATA"]) / "tables" / "icu-demo.csv"
    runs = [tmp_path / method for method in TINY]
    for run in runs:
        train(run.name, table, run)
        succeed("predict", run, table, "--out", tmp_path / "advice.csv")
        advice = pd.read_csv(tmp_path / "advice.csv")
        assert [*advice] == [
            "episode_id",
            "time",
            "action",
            *(f"p_{a}" for a in range(25)),
        ]
        assert advice.iloc[:, :2].equals(pd.read_csv(table)[["episode_id", "time"]])

    results = json.loads(succeed("evaluate", *runs, "--json"))

    assert [(r["verdict"], r["reliable"]) for r in results] == [("unknown", False)] * 2
    assert all("patients; a verdict needs" in str(r["reasons"]) for r in results)
    assert not any(r["true_value"] for r in results)


def test_simulate_train_and_evaluate_against_the_truth():
    assert "500 stays" in succeed(
        "simulate", "icu-sepsis", "--out=data", "--episodes=500"
    )
    succeed("train", "bc", "data", "--out=run", "--set=steps=20", "--set=greedy=true")

    (result,) = json.loads(succeed("evaluate", "run", "--json"))

    assert [*result["estimates"]] == ["is", "pdis", "wis", "cwpdis", "fqe", "dr", "wdr"]
    assert (result["episodes"], result["discount"]) == (50, 1)
    truth = result["true_value"]
    assert 0.75 < truth["low"] < truth["value"] < truth["high"] < 0.875  # The optimum.


def test_a_users_own_method_learns_and_opens_only_when_named(tmp_path, monkeypatch):
    shutil.copy(EXAMPLES / "own_stage.py", tmp_path)
    stays = matching_game(600)
    stays.to_csv("stays.csv", index=False)
    done = dtr_process("train", "own_stage:MYOPIC", "stays.csv", "--out=run")
    assert done.returncode == 0, done.stderr
    monkeypatch.syspath_prepend(EXAMPLES)
    predict = "predict", "run", "stays.csv", "--out=advice.csv"

    assert "--method" in dtr_command(*predict).stderr
    other = dtr_command(*predict, "--method=own_method:CLONING")
    assert "trained by 'own_stage:MYOPIC', not" in other.stderr
    succeed(*predict, "--method=examples.own_stage:MYOPIC")
    assert (pd.read_csv("advice.csv").action == stays.sign + 1).mean() > 0.97
    overwrite = *predict[:3], "--out=stays.csv", "--method=own_stage:MYOPIC"
    assert "other than advice" in dtr_command(*overwrite).stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train metr good.csv --out run", "did you mean 'metro'"),
        ("train metro bad.csv --out run", "row 3"),
        ("train metro good.csv --out .", "already holds something else"),
        ("train bc good.csv --out run --set hidden=8", "hidden: give a list"),
        ("train bc ~$stays.xlsx --out run", "no file or folder at ~$stays.xlsx"),
        ("train unparsed:X good.csv --out run", "(unparsed.py, line 1)"),
        ("train raising:X good.csv --out run", "raising.py, line 2)"),
        ("train faulty.py:TWICE good.csv --out run", "give my_file:NAME"),
        ("train faulty:NO_DEFAULT good.csv --out run", "a preset named 'default'"),
        ("train faulty:TWICE good.csv --out run", "two stages are named 'first'"),
        ("train wandering:TOY good.csv --out run --set steps=0", "a run needs one"),
        ("train wandering:TOY good.csv --out run --set steps=-1", "has -1 steps"),
        ("evaluate good.csv", "is not a run"),
        ("simulate sepsis --out data", "did you mean 'icu-sepsis'"),
        ("extract table good.csv --out loop", "loop"),
        ("demo --preset quik", "did you mean 'quick'"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(
    tmp_path, monkeypatch, command, message
):
    matching_game(9).to_csv("good.csv", index=False)
    Path("bad.csv").write_text("episode_id,action,reward,x\na,0,1,2\na,up,1,2\n")
    Path("unparsed.py").write_text("def (")
    Path("raising.py").write_text("\nX = 1 / 0")
    Path("faulty.py").write_text(FAULTY)
    Path("loop").symlink_to("loop")
    monkeypatch.syspath_prepend(tmp_path)
    before = {*os.listdir(), "__pycache__"}

    done = dtr_command(*command.split())

    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr and done.stderr.count("\n") == 1
    assert {*os.listdir()} <= before


def test_asking_for_cuda_without_it_names_the_extra(without_a_gpu):
    environment = os.environ | {"JAX_PLATFORMS": "cuda"}
    done = dtr_process("simulate", "t2d", "--out=data", env=environment)

    assert (done.returncode, done.stdout, os.listdir()) == (1, "", [])
    assert ".[cuda]" in done.stderr and done.stderr.count("\n") == 1


def test_training_from_python_names_the_extra_too(monkeypatch):
    def devices(*_):
        raise RuntimeError("Unable to initialize backend 'cuda'")

    monkeypatch.setattr(jax, "devices", devices)
    monkeypatch.setattr(jax, "local_devices", devices)
    with pytest.raises(dtr.InputError, match=r"backend 'cuda'.*\.\[cuda\]"):
        dtr.train("random", matching_game(), out="run")
    assert os.listdir() == []


def test_the_warning_about_an_unused_gpu_names_the_extra(
    without_a_gpu, monkeypatch, caplog
):
    monkeypatch.setattr(hardware_utils, "has_visible_nvidia_gpu", lambda: True)
    logger = logging.getLogger("jax._src.xla_bridge")
    monkeypatch.setattr(logger, "filters", [name_the_extra])
    xla_bridge._suggest_missing_backends()
    assert ".[cuda]" in caplog.text


@pytest.mark.slow
def test_the_demo_sets_estimates_beside_true_values(tmp_path):
    lines = succeed("demo", "--episodes=300").splitlines()
    rows = {line.split("  ")[0]: line.split("  ", 1)[1].split() for line in lines[3:-2]}
    names = [
        "clinician",
        "random",
        "no treatment",
        "best constant (15)",
        "meddreamer",
        "metro",
    ]
    assert [*rows] == names
    assert [rows[name][0] for name in names[:2]] == ["0.782", "0.780"]
    assert "Verdict: unknown" in (tmp_path / lines[-1].split()[-1]).read_text("utf-8")
