import json
import sys

import jax
import numpy as np
import pytest

from benchmarks import jobs, run, timing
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


def test_a_made_up_table_has_its_shape():
    frame = table(Shape(stays=50, features=4, actions=3, longest=2, outlier=99))
    lengths = frame.groupby("episode_id").size()
    assert (len(lengths), set(lengths), frame.action.nunique()) == (51, {1, 2, 99}, 3)
    assert set(frame.split[frame.episode_id == 50]) == {"test"}
