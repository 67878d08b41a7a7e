"""The README and docs/: their links lead somewhere, and their examples work."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from helpers import dtr_command, matching_game

import dtr_jax as dtr
from dtr_jax.cli.main import app
from dtr_jax.data.task_file import task_of
from dtr_jax.runs.methods import BUILT_IN, configure, find_method
from dtr_jax.sims import trivial

ROOT = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# In this order, since each uses files that those before it wrote.
RUN = ["README", "data", "raw-tables", "commands", "runs", "evaluation", "report"]
RUN += ["simulators", "similarity", "library"]


def blocks(page, *kinds):
    found = FENCE.findall(PAGES[page].read_text(encoding="utf-8"))
    return [(kind, text) for kind, text in found if kind in kinds]


def commands(text):
    lines = text.replace("\\\n", " ").splitlines()
    typed = (line.partition(" > ")[0] for line in lines if line.startswith("dtr "))
    return [shlex.split(line, comments=True)[1:] for line in typed]


def prose(path):
    return FENCE.sub("", path.read_text(encoding="utf-8"))


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere_and_commands_parse(page):
    path = PAGES[page]
    for target, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose(path)):
        linked = path.parent / target if target else path
        assert linked.exists() and (not anchor or anchor in anchors(linked)), anchor
    assert page == "README" or f"(docs/{page}.md)" in prose(PAGES["README"])
    verbs = typer.main.get_command(app).commands
    for _, text in blocks(page, "sh"):
        for verb, *arguments in commands(text):
            verbs[verb].make_context(verb, arguments)


@pytest.mark.parametrize("page", ["data", "raw-tables", "similarity"])
def test_the_task_files_are_tasks(page):
    tasks = [task_of(tomllib.loads(text)) for _, text in blocks(page, "toml")]
    assert tasks and dtr.Task() not in tasks


@pytest.fixture
def a_readers_folder(tmp_path, monkeypatch):
    """With the files that the manual takes for granted, and with small jobs."""
    train, simulate = dtr.train, dtr.simulate

    def briefly(method, data, out=None, *, preset="default", set=(), **options):
        if method in BUILT_IN:
            configure(find_method(method), preset, None, set)
            method, preset, set = "bc", "quick", {"steps": 20, "greedy": True}
        return train(method, data, out, preset=preset, set=set, **options)

    def few(sim, out=None, *, episodes=None, **options):
        return simulate(sim, out, episodes=30, **options)

    monkeypatch.setattr(dtr, "train", briefly)
    monkeypatch.setattr(dtr, "simulate", few)
    monkeypatch.setattr(trivial, "SCREENING_EPISODES", 100)
    monkeypatch.syspath_prepend(ROOT / "examples")
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/records", tmp_path / "home"))
    game = matching_game(100)
    stays = game.assign(hba1c=8 + game.sign, egfr=game.lab.fillna(60))
    stays.drop(columns=["sign", "lab"]).to_csv("stays.csv", index=False)
    stays[["episode_id", "time"]].assign(action=0).to_csv("cql.csv", index=False)
    Path("task.toml").write_text("discount = 0.9")
    briefly("meddreamer", "stays.csv", "runs/meddreamer")


def test_the_examples_run(a_readers_folder):
    left = {}
    for page in RUN:
        left[page] = names = {"dtr": dtr, "data": dtr.read("stays.csv")}
        # test_examples.py runs the README's Python, with its real training.
        for kind, text in blocks(page, "sh", *["python"] * (page != "README")):
            if kind == "python":
                exec(text, names)
            for command in commands(text):
                done = dtr_command(*command)
                assert done.returncode == 0, (page, command, done.stderr)

    assert "Verdict: unknown" in Path("report.html").read_text(encoding="utf-8")
    assert "heparin" in pd.read_csv("advice.csv")
    assert left["data"]["frame"].shape[0] == len(pd.read_csv("stays.csv"))
    assert np.shape(left["runs"]["advice"]["probabilities"]) == (1, 2, 3)
    assert left["evaluation"]["result"].episodes == 10
    observations = left["library"]["arrays"]["observations"]
    assert observations.shape[1:] == left["library"]["env"].observation_space.shape
