import dataclasses
import json

import numpy as np
import pandas as pd
import pytest
from flax import linen as nn
from typer.testing import CliRunner

import dtr_jax as dtr
from dtr_jax.cli.main import app
from dtr_jax.data.constraints import Constraint, Then, When
from dtr_jax.data.task import Treatment
from dtr_jax.policy import conduct
from dtr_jax.policy.heads import Head
from dtr_jax.policy.policy import Policy
from dtr_jax.policy.rules import Constraints, Rules
from dtr_jax.policy.scaler import fit_scaler
from dtr_jax.policy.trackers import LastValues
from dtr_jax.runs.manifest import Manifest
from dtr_jax.sims import metrics, trivial
from dtr_jax.sims.catalogue import simulator
from dtr_jax.sims.rollouts import Played

GENTLE_START = Constraint(
    name="start",
    when=When(feature="month", below=1),
    then=Then(treatment="insulin", at_most=10),
)
FEW_FORTIES = Constraint(
    name="few", then=Then(treatment="insulin", at_most=20), limit=0.25
)
TASK = dataclasses.replace(
    simulator("t2d").task, constraints=(GENTLE_START, FEW_FORTIES)
)


@pytest.fixture(autouse=True)
def short_screening(monkeypatch):
    monkeypatch.setattr(trivial, "SCREENING_EPISODES", 1000)


@pytest.fixture
def two_stays():
    table = pd.DataFrame(
        {
            "episode_id": ["a", "a", "a", "b", "b"],
            "month": [0, 1, 2, 0, 1],
            # (0 mg, 20 U), (2000, 40), (1000, 40); then (0, 0), (500, 10).
            "action": [2, 19, 11, 0, 5],
            "reward": 0.0,
        }
    )
    doses = {"treatments": TASK.treatments, "constraints": TASK.constraints}
    return dtr.read(table, dtr.Task(**doses))


def greedy_run(task, sim="t2d"):
    """A run that takes the highest-numbered action that its hard rules allow."""
    logs = dtr.simulate(sim, episodes=30)
    features, actions = logs.features, logs.num_actions
    history = LastValues.create(fit_scaler(logs), actions)
    kernel = np.zeros((len(features) + actions, actions), np.float32)
    head = Head(nn.Dense(actions), {"kernel": kernel, "bias": np.arange(actions) * 1.0})
    rules = Rules(history, Constraints.of(task, features, actions))
    manifest = Manifest(
        method="greedy",
        config={},
        seed=0,
        steps=0,
        features=features,
        num_actions=actions,
        task=task,
        timed=True,
        data_path=None,
        data_hash="",
    )
    return dtr.Run(manifest, {}, Policy(history, head, rules), np.array([]), None)


def test_intensity_changes_within_stays_only(two_stays):
    # Intensities 0.25, 1, 0.75; then 0, 0.25. Changes: 0.75, 0.25 and 0.25.
    assert conduct.intensity_change(two_stays) == pytest.approx(1.25 / 3)


def test_hard_and_soft_rules_are_counted_apart(two_stays):
    ruling = conduct.rule_on(two_stays, TASK)
    # Stay a starts at 20 units, and then has 40 twice.
    shares = conduct.broken_shares(ruling, two_stays, TASK)
    assert shares == (1 / 5, [conduct.SoftRule("few", 2 / 5, 0.25)])


def test_hba1c_counts_at_the_end_and_the_rest_every_month(two_stays):
    findings = {
        "hba1c_reduction": np.array([9, 9, 2, 9, 1]),
        "low_glucose": np.array([0, 1, 0, 0, 0], bool),
        "adherence": np.array([1, 1, 0.5, 0.5, 1]),
    }
    played = Played(two_stays, np.zeros(2), findings)
    assert metrics.Glycaemia.of(played) == metrics.Glycaemia(1.5, 0.2, 0.8)


def test_the_composite_is_min_max_normalised():
    parts = [(0, 0.0, 0.9), (2, 0.04, 0.7), (1.5, 0.01, 0.8)]
    scores = metrics.composite_scores([metrics.Glycaemia(*one) for one in parts])
    # 0 + 0.3 + 0.2; 0.5 + 0 + 0; 0.5 x 0.75 + 0.3 x 0.75 + 0.2 x 0.5.
    np.testing.assert_allclose(scores, [0.5, 0.5, 0.7])
    tied = [metrics.Glycaemia(1, 0, 0.9), metrics.Glycaemia(2, 0, 0.9)]
    np.testing.assert_allclose(metrics.composite_scores(tied), [0.25, 0.75])


def test_a_trial_sets_a_run_beside_the_references():
    result = dtr.trial(greedy_run(TASK), episodes=1000, progress=False)

    clinician, random, nothing, best, greedy = result.arms
    assert best.true_value.value > random.true_value.value > nothing.true_value.value
    assert (clinician.volatility, nothing.volatility, best.volatility) == (1, 0, 0)
    # The run gives 10 units once, then 40: one change of 30 / 40 / 2 in 11.
    assert greedy.contraindicated == 0
    assert greedy.soft_rules[0].broken == pytest.approx(11 / 12)
    # Random care starts too high in half of its first decisions.
    assert random.contraindicated == pytest.approx(0.5 / 12, abs=0.005)
    intensity = np.add.outer([0, 0.25, 0.5, 0.75, 1], [0, 0.25, 0.5, 1]).ravel() / 2
    by_chance = np.abs(intensity - intensity[:, None]).mean()
    ratio = greedy.volatility / random.volatility
    assert ratio == pytest.approx(0.375 / 11 / by_chance, rel=0.03)
    # Giving nothing is the worst for HbA1c, and the best for the other two parts.
    assert nothing.glycaemia.hba1c_reduction < 0 < 1 < greedy.glycaemia.hba1c_reduction
    assert greedy.glycaemia.hypoglycaemia_rate > 0.01
    assert (nothing.composite, greedy.composite) == pytest.approx((0.5, 0.5))


def test_the_command_prints_tables_or_json(monkeypatch):
    runs = {"t2d": greedy_run(TASK)}
    runs["sepsis"] = greedy_run(simulator("icu-sepsis").task, "icu-sepsis")
    monkeypatch.setattr("dtr_jax.api.evaluation.load", lambda path, _: runs[path.name])

    def printed(*arguments):
        command = ["trial", *arguments, "--episodes=200"]
        return CliRunner().invoke(app, command, catch_exceptions=False).stdout

    text = printed("t2d")
    assert "min-max normalised" in text
    assert text.splitlines()[-1].split() == ["greedy", "few", "91.67%", "25.00%"]
    clinician, *_, greedy = json.loads(printed("sepsis", "--json"))["arms"]
    assert clinician["true_value"]["value"] == pytest.approx(0.782, abs=0.001)
    assert (greedy["glycaemia"], greedy["composite"]) == (None, None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"simulator": None}, "came from no simulator"),
        ({"discount": 0.9}, "not those of t2d"),
        (
            {
                "treatments": TASK.treatments
                | {"insulin": Treatment(levels=(0, 1, 2, 3))}
            },
            "its own trial",
        ),
    ],
)
def test_runs_that_do_not_fit_one_simulator_are_refused(change, message):
    runs = [greedy_run(TASK), greedy_run(dataclasses.replace(TASK, **change))]
    with pytest.raises(dtr.InputError, match=message):
        dtr.trial(runs)


def test_a_trial_needs_a_run_and_enough_stays():
    with pytest.raises(dtr.InputError, match="no run"):
        dtr.trial([])
    with pytest.raises(dtr.InputError, match="a whole number from 30 to"):
        dtr.trial(greedy_run(TASK), episodes=29)
