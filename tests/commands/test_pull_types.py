"""Values that a pulled manifest must hold without change."""

import pyarrow as pa
import pytest

import shardship


@pytest.mark.parametrize(
    "far", [pa.array([16 * 10**17], pa.timestamp("us")), pa.array([-800_000], pa.date32())]
)
def test_a_time_outside_the_usual_calendar_survives_a_pull(project, far):
    shardship.upload(pa.table({"when": far}), **project.places)
    shardship.pull(project.out, project.root / "pulled")
    assert not shardship.diff(project.root / "pulled", work=project.work).changed
