"""Reports as a terminal shows them."""

from shardship.model.findings import Problem, notice
from shardship.report.model import Report
from shardship.report.text import problem_lines


def test_a_subset_is_named_only_among_others():
    def lines(*subsets):
        report = Report(notices=[Problem(notice("x"), subset) for subset in subsets])
        return [line.strip() for line in problem_lines(report)][1:]

    assert lines("en", None) == ["x", "x"]
    assert lines("en", "fr", None) == ["[en] x", "[fr] x", "x"]
