import json
import shutil

import chex
import pytest
from helpers import matching_game

import dtr_jax as dtr
from dtr_jax.runs.folder import RunFolder
from dtr_jax.runs.methods import configure, find_method
from dtr_jax.runs.reusing import shared_stages

LOGS = matching_game(100)
SMALL = {"behaviour.steps": 20, "steps": 30}
CRITICS = ["kernel_critic", "neural_critic", "critic"]


def train(out=None, changes=None, data=LOGS, **options):
    return dtr.train("cql", data, out, set=SMALL | (changes or {}), **options)


def files(run):
    kept = sorted((run.path / "snapshots").iterdir())
    return RunFolder(run.path).metrics(), [(x.name, x.read_bytes()) for x in kept]


@pytest.fixture(scope="module")
def donor(tmp_path_factory):
    return train(tmp_path_factory.mktemp("donor"))


@pytest.mark.parametrize(
    ("changes", "trained"), [({"cql_weight": 1.0}, ["q_learning"]), ({}, [])]
)
def test_a_run_that_reuses_stages_equals_one_that_trains_them(
    donor, tmp_path, changes, trained
):
    alone = train(tmp_path / "alone", changes)
    helped = train(tmp_path / "helped", changes, reuse=donor.path)

    assert list(alone.seconds) == ["behaviour", "q_learning"]
    assert list(helped.seconds) == trained
    chex.assert_trees_all_equal(dtr.load(helped.path).results, alone.results)
    assert files(helped) == files(alone)
    assert not train(helped.path, changes, reuse=tmp_path / "deleted").seconds


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"seed": 1}, "the seed differs"),
        ({"data": LOGS.assign(reward=-LOGS.reward)}, "the data or its task differs"),
        ({"changes": {"behaviour.prior": 1.0}}, "the first stage differs"),
        ({"changes": {"masked": False}}, "the first stage differs"),
    ],
)
def test_nothing_is_reused_that_would_end_otherwise(donor, capsys, options, why):
    assert list(train(reuse=donor, **options).seconds) == ["behaviour", "q_learning"]
    assert why in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize(
    ("one", "other", "names"),
    [
        ("metro", "metro no-cql", ["behaviour", *CRITICS, "search"]),
        ("metro", "critic", ["behaviour", *CRITICS]),
        ("meddreamer", "meddreamer tau-5", ["world", "behaviour", *CRITICS]),
        ("meddreamer", "meddreamer no-afi", []),
        ("metro", "metro no-safety", []),
    ],
)
def test_ablations_share_the_stages_before_their_change(one, other, names):
    def recipe(text):
        name, _, preset = text.partition(" ")
        return name, configure(find_method(name), preset or "default", None, {})

    assert [stage.name for stage in shared_stages(recipe(one), recipe(other))] == names


def test_a_fitness_of_your_own_is_never_taken_to_be_unchanged():
    changes = {"search.fitness": "test_hybrids:prefers_action_two"}
    own = "metro", configure(find_method("metro"), "default", None, changes)
    assert shared_stages(own, own) == []


def test_a_study_trains_a_shared_stage_once_and_counts_its_time_for_each(tmp_path):
    LOGS.assign(behavior_prob=1 / 3).to_csv(tmp_path / "game.csv", index=False)
    text = (
        "seeds = 1\ndatasets.game.path = 'game.csv'\n[[methods]]\nmethod = 'cql'\n"
        "set = { behaviour.steps = 20, steps = 30 }\ngrid.cql_weight = [0.01, 1]"
    )
    (tmp_path / "study.toml").write_text(text)
    dtr.study(tmp_path / "study.toml", tmp_path / "out", progress=False)

    one, other = (
        json.loads(path.read_bytes()) for path in tmp_path.glob("out/records/cql-*")
    )
    assert one["stages"]["behaviour"] == other["stages"]["behaviour"] > 0
    assert one["stages"]["q_learning"] != other["stages"]["q_learning"]
    assert all(x["seconds"] >= sum(x["stages"].values()) for x in (one, other))

    for checkpoints in tmp_path.glob("out/runs/*/checkpoints"):
        shutil.rmtree(checkpoints)
    (tmp_path / "study.toml").write_text(
        text + "\n[[methods]]\nmethod = 'cql'\nname = 'new'\n"
        "set = { behaviour.steps = 20, steps = 30, cql_weight = 0.5 }"
    )
    later = dtr.study(tmp_path / "study.toml", tmp_path / "out", progress=False)
    assert not later.failures  # The damaged runs were passed over.
