import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from shardship import DataError
from shardship.model import findings as problems
from shardship.model.lazy import Lazy
from shardship.report.text import problem_lines


def test_sixteen_racing_threads_get_the_same_object():
    everyone_is_computing, made = threading.Barrier(16), []

    def compute():
        everyone_is_computing.wait(10)
        made.append(value := object())
        return value

    lazy = Lazy(compute)
    with ThreadPoolExecutor(16) as pool:
        results = list(pool.map(lambda _: lazy.get(), range(16)))
    assert len(made) == 16
    assert all(result is lazy.get() for result in results)


def test_it_computes_once():
    lazy = Lazy(iter([None, "second"]).__next__)
    assert not lazy.is_computed
    assert (lazy.get(), lazy.get(), lazy.is_computed) == (None, None, True)


def test_a_precomputed_value_counts_as_computed():
    lazy = Lazy.precomputed("known")
    assert (lazy.is_computed, lazy.get()) == (True, "known")


def test_of_thousands_of_problems_only_those_shown_are_formatted(project, monkeypatch):
    project.write_rows({"image": f"gone/{n}.png"} for n in range(3_000))
    project.amend(assets={"image": "image"})
    formatted, describe = [], problems.describe
    monkeypatch.setattr(problems, "describe", lambda f: formatted.append(f) or describe(f))
    with pytest.raises(DataError, match="3,000 problems") as caught:
        project.upload(until="resolve")
    screen = list(problem_lines(caught.value.report))
    assert len(formatted) == 3
    assert len(screen) == 6
    assert "2,997 more" in screen[4]
    with open(caught.value.report.problems_file) as file:
        saved = list(map(json.loads, file))
    assert [each["line"] for each in saved] == list(range(1, 3_001))
    assert saved[-1]["facts"] == ["gone/2999.png"]
