"""Work is counted in function calls, which do not depend on the machine."""

import cProfile
import pstats

import pytest


def calls_with_nothing_changed(project, count, many):
    if many == "splits":
        project.write_rows({"split": f"s{n}"} for n in range(count))
        project.amend(split={"column": "split"})
    else:
        project.write_rows([{"n": 1}])
        project.amend(subsets={f"s{n}": {} for n in range(count)})
    project.upload()
    with cProfile.Profile() as profile:
        assert not project.upload().changed
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("many", ["splits", "subsets"])
def test_a_run_with_nothing_changed_is_linear(new_project, many):
    few, more = (calls_with_nothing_changed(new_project(), count, many) for count in (25, 100))
    assert more < 4.2 * few
