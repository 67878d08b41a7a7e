import json
import sys

import jax
import numpy as np
import pytest

from benchmarks import jobs, run, sides, timing
from benchmarks.flops import product_flops
from benchmarks.shapes import Shape, table


def test_products_are_counted_for_each_turn_of_a_loop_and_not_if_unused():
    def function(x, kernel):
        x @ x.T
        return jax.lax.scan(lambda x, _: (x @ kernel, None), x, length=7)[0]

    assert product_flops(function, np.ones((3, 5)), np.ones((5, 5))) == 7 * 2 * 3 * 25


def test_every_job_has_a_small_size_and_a_share_of_the_peak(monkeypatch, tmp_path):
    def timed(sides, together):
        # The peak does 10^9 operations in 10 ms, and a job 5 x 10^10 in 2 s.
        rest = {"flops": 5e10, "first_call_seconds": 1, "peak_mib": 1}
        return {
            s: {"seconds": 0.01 if s.job.name == "peak" else 2} | rest for s in sides
        }

    monkeypatch.setattr(run, "time_sides", timed)
    monkeypatch.setattr(run, "BUILD", tmp_path)
    monkeypatch.setattr(sys, "argv", ["run", "--peers=none", "--size=small"])
    run.main()

    rows = json.loads((tmp_path / "bench.json").read_text())
    assert sorted(row["job"] for row in rows) == sorted({job.name for job in jobs.JOBS})
    assert [row["share_of_peak"] for row in rows] == pytest.approx([0.25] * len(rows))


def test_a_search_is_timed_to_its_goal_and_not_at_all_if_it_stalls():
    rising = iter([0.1, 0.3, 0.5, 0.7])
    assert len(timing._search(lambda: next(rising), 0.5)) == 3
    assert timing._search(lambda: 0.4, 0.5) == []


@pytest.mark.parametrize(
    ("seconds", "calls"),
    [(0.25, [2, 2, 2, 2, 2]), (0.75, [1, 1, 1, 1, 0]), (8, [1, 1, 1, 1, 0])],
)
def test_calls_are_spread_over_the_turns_after_a_warm_up(monkeypatch, seconds, calls):
    made = []

    def turns():
        for turn in range(5):
            made.append(0)
            yield turn

    def clock(step):
        made[-1] += 1
        return seconds

    monkeypatch.setattr(timing, "_clock", clock)
    assert len(timing._repeat(None, turns(), share=0.5)) == sum(calls[1:])
    assert made == calls


SIDE = """from benchmarks import timing
timing.BUDGET["cpu"] = 0
def step():
    with open({log!r}, "a+") as log:
        log.write(__spec__.name[0])
        log.seek(0)
        assert log.read().count("c") < 4 or __spec__.name != "crashing"
timing.main(lambda *_: [timing.Form("only", lambda: step)])
"""


def test_sides_take_turns_and_one_that_fails_is_left_out(monkeypatch, tmp_path):
    names, log = ["ours", "crashing", "peer"], tmp_path / "log"
    for name in names:
        (tmp_path / f"{name}.py").write_text(SIDE.format(log=str(log)))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    entered = [sides.Side(sys.executable, name, jobs.JOBS[0], "cpu") for name in names]

    timed = sides.time_sides(entered, together=False)

    assert [side.module for side in timed] == ["ours", "peer"]
    assert log.read_text()[6:] == "ocp" * 2 + "op" * 2  # After two calls each.


def test_a_side_that_is_killed_as_it_waits_is_left_out(monkeypatch, tmp_path):
    (tmp_path / "dying.py").write_text(SIDE.format(log=str(tmp_path / "log")))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    read_up_to = sides._read_up_to

    def read_and_kill(child, start):
        line = read_up_to(child, start)
        child.kill()
        child.wait()
        return line

    monkeypatch.setattr(sides, "_read_up_to", read_and_kill)
    side = sides.Side(sys.executable, "dying", jobs.JOBS[0], "cpu")
    assert sides.time_sides([side], together=False) == {}


def test_a_made_up_table_has_its_shape():
    frame = table(Shape(stays=50, features=4, actions=3, longest=2, outlier=99))
    lengths = frame.groupby("episode_id").size()
    assert (len(lengths), set(lengths), frame.action.nunique()) == (51, {1, 2, 99}, 3)
    assert set(frame.split[frame.episode_id == 50]) == {"test"}
