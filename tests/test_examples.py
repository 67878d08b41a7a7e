import runpy
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY

import dtr_jax as dtr

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


def test_observe():
    names = run("observe")
    assert names["states"].classes.shape == (20, 8, 32)
    assert np.linalg.norm(names["gradient"].params["afi"]["embedding"]) > 0


def test_imagine():
    dream = run("imagine")["dream"]
    assert dream.action.shape == (15, 10, 4)
    assert len(np.unique(dream.action)) > 5


def test_generation():
    history = run("generation")["history"]
    assert history[0] < 0.6 < 0.9 < history[-1]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["evosax", "fitness", "gradients", "imagination"])
def test_a_hybrid_runs_and_keeps_the_rules(name, tmp_path, monkeypatch):
    train = dtr.train

    def briefly(method, *arguments, set=None, **options):
        return train(method, *arguments, set=TINY[method] | (set or {}), **options)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(dtr, "train", briefly)
    names = run(f"hybrid_{name}")
    advice, data = names["run"].predict(names["data"]), names["data"]
    failing = data.column("egfr") < 30
    assert failing.any() and not advice.metformin[failing].any()
    assert (advice.metformin > 0).mean() > 0.5


def test_the_readme(tmp_path, monkeypatch):
    readme = (EXAMPLES.parent / "README.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(readme.split("```python")[1].split("```")[0], names)
    assert names["result"].episodes == 200
    assert 0.77 < names["result"].true_value.value < 0.875  # The optimum.
    assert len(names["advice"]) == len(names["data"].action)
