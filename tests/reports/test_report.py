import base64
import re
import shutil
from html.parser import HTMLParser
from xml.etree import ElementTree

import chex
import numpy as np
import pandas as pd
import pytest
from helpers import TINY, matching_game

import dtr_jax as dtr
from dtr_jax.cli.printing import describe
from dtr_jax.reports.files import Destination
from dtr_jax.runs.snapshots import snapshots
from dtr_jax.settings import build

HOSTILE, FORMULA = "<script>$x^$", "=1+1"
# The task and the stays have the shapes of test_methods', whose compilations serve.
TASK = build(
    dtr.Task,
    {
        "severity": HOSTILE,
        "treatments": {FORMULA: {"levels": [0, 5, 10]}},
        "constraints": [
            {
                "name": "high lab",
                "when": {"feature": "lab", "above": 62},
                "then": {"treatment": FORMULA, "at_most": 5},
            }
        ],
    },
)


def stays(count=600):
    frame = matching_game(count).assign(behavior_prob=1 / 3)
    died = frame.groupby("episode_id").reward.transform("sum") == 0
    return frame.rename(columns={"sign": HOSTILE}).assign(outcome=1 * died)


def train(method, out):
    return dtr.train(method, stays(), out, preset="quick", set=TINY[method], task=TASK)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.figures = set(), "", {}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        if tag == "figure":
            self.name = attributes["id"]
        if tag == "img":
            svg = base64.b64decode(
                attributes["src"].removeprefix("data:image/svg+xml;base64,")
            )
            self.figures[self.name] = "".join(ElementTree.fromstring(svg).itertext())

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dtr_jax.runs.snapshots.MOST", 2)
        runs = [train(method, folder / method) for method in ("meddreamer", "metro")]
    found = dtr.report(
        runs, folder / "r.html", data=stays(), task=TASK, figures=folder / "f"
    )
    return folder, runs, found


def table(made, name):
    return pd.read_csv(made[0] / "f" / f"{name}.csv", keep_default_na=False)


def test_the_page_opens_with_the_verdicts_and_has_every_figure(made):
    page = Page(made[0] / "r.html")
    assert page.text.index("metro cannot be judged") < page.text.index("Estimates")
    assert "only 60 patients" in page.text
    names = (
        "estimates differences ess outcomes mortality-by-return "
        "mortality-by-dose-difference doses validation training-1 training-2 evolution "
        "reconstructions forecast-error"
    )
    assert list(page.figures) == names.split()
    for name in page.figures:
        assert (made[0] / "f" / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (made[0] / "f" / f"{name}.pdf").read_bytes().startswith(b"%PDF")


def test_names_stay_text_and_no_patient_is_named(made):
    page, html = Page(made[0] / "r.html"), (made[0] / "r.html").read_text("utf-8")
    assert not page.tags & {"script", "link", "iframe"} and "://" not in html
    assert HOSTILE in page.text and HOSTILE in page.figures["reconstructions"]
    assert table(made, "doses").panel[0] == f"'{FORMULA}: all"
    assert not re.search(r"0-\d{4}", page.text + "".join(page.figures.values()))


def test_the_tables_hold_what_the_data_and_the_runs_say(made):
    frame, episodes, (_, runs, found) = stays(), dtr.read(stays(), TASK), made
    frame = frame[frame.episode_id.isin(episodes.ids[episodes.in_split("test")])]
    advice = runs[1].predict(frame).action

    doses = (
        table(made, "doses").query("panel.str.endswith(': all')").set_index("series")
    )
    for name, action in (("logged care", frame.action), ("metro", advice)):
        shares = 100 * np.bincount(action, minlength=3) / len(frame)
        np.testing.assert_allclose(doses.value[name], shares)
    curve = table(made, "mortality-by-dose-difference")
    curve = curve[curve.panel.str.endswith(": all")].set_index(["series", "x"]).value
    assert curve["metro", 1] == pytest.approx(
        frame.outcome[advice == frame.action + 1].mean()
    )
    assert curve["no treatment", -2] == pytest.approx(
        frame.outcome[frame.action == 2].mean()
    )
    assert found[-1] == dtr.evaluate(runs[1], stays(), task=TASK)
    assert [one.policy for one in found[:3]] == [
        "logged care",
        "random",
        "no treatment",
    ]
    assert "imagined episode return" in describe(found[-2:])


def test_snapshots_trace_training_and_change_nothing(made):
    run = made[1][1]
    chex.assert_trees_all_equal(train("metro", None).results, run.results)
    first, *_, last = snapshots(run.path, run.results)
    assert (first.stage, last.stage, last.step) == (
        "search",
        "refinement",
        run.manifest.steps,
    )
    assert "refinement" not in first.results
    curves = table(made, "validation")
    steps = curves.query("panel == 'FQE' and series == 'metro'").step.astype(float)
    assert len(steps) == 4 and steps.tolist()[::3] == [first.step, last.step]
    assert {"ESS", "estimated mortality", "imagined episode return"} < {*curves.panel}
    assert (
        table(made, "evolution").query("panel == 'search: diversity'").value > 0
    ).sum() > 2


def test_a_damaged_snapshot_is_named(made, tmp_path):
    run = dtr.load(shutil.copytree(made[1][1].path, tmp_path / "run"))
    next((run.path / "snapshots").iterdir()).write_bytes(b"PK")
    with pytest.raises(dtr.InputError, match=r"npz is damaged"):
        list(snapshots(run.path, run.results))


def test_a_few_patients_are_shown_only_when_asked_for(tmp_path):
    frame, out = stays(30), tmp_path / "r.html"
    advice = frame[["episode_id", "time"]].assign(action=0)
    options = {"data": frame, "probabilities": advice, "task": TASK}
    options["figures"] = tmp_path / "f"
    episodes = dtr.read(frame, TASK)
    stay = episodes.ids[episodes.in_split("test")][0]

    dtr.report(out=out, stay=stay, **options)
    assert list(Page(out).figures) == ["stay-1"] and stay in Page(out).text

    dtr.report(out=out, **options)
    assert not Page(out).figures and "table" not in Page(out).tags
    assert not (tmp_path / "f" / "stay-1.csv").exists()
    with pytest.raises(dtr.InputError, match="'nobody' is not among the 'test' stays"):
        dtr.report(out=out, stay="nobody", **options)


def test_other_files_are_never_overwritten(tmp_path):
    (tmp_path / "mine.html").write_text("<p>notes")
    with pytest.raises(dtr.InputError, match="other than a report;"):
        Destination.claim(tmp_path / "mine.html", None)
    with pytest.raises(dtr.InputError, match="other than a report's figures"):
        Destination.claim(tmp_path / "new.html", tmp_path)
    with pytest.raises(dtr.InputError, match=r"end the name in \.html"):
        Destination.claim(tmp_path / "stays.csv", None)
