"""Seeded random JSON rows: they are published without a silent change, or else refused."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardship import DataError
from tests.support.scanning import use_small_blocks

SCALARS = [[True, False], [0, 1, -7], [0.5, 1.0, 3, 1e-9], ["", "a", "é"], [2**53 + 1, -1]]


def random_maker(chance, depth=0):
    """Values mostly of one shape, with the odd null, absent key or value of another."""
    shape = chance.choice(["scalar", "scalar", "list", "object"] if depth < 3 else ["scalar"])
    choices = chance.choice(SCALARS)
    inner = {name: random_maker(chance, depth + 1) for name in "xy" if shape != "scalar"}
    other = random_maker(chance, depth + 1) if depth < 3 and chance.random() < 0.15 else None
    absent = chance.choice([0, 0, 0.1])

    def make():
        if chance.random() < 0.1:
            return other() if other else None
        if shape == "list":
            return [inner["x"]() for _ in range(chance.randrange(3))]
        if shape == "object":
            return {name: each() for name, each in inner.items() if chance.random() >= absent}
        return chance.choice(choices)

    return make


def is_faithful(given, stored, arrow):
    """JSON keeps its very text. Elsewhere an absent key may be null, and 1 may be 1.0."""
    if given is None or stored is None:
        return given is stored
    if isinstance(arrow, pa.JsonType):
        return stored == json.dumps(given, ensure_ascii=False, separators=(",", ":"))
    if isinstance(given, dict):
        fields = (is_faithful(given.get(f.name), stored[f.name], f.type) for f in arrow)
        return given.keys() <= stored.keys() and all(fields)
    if isinstance(given, list):
        return all(is_faithful(*pair, arrow.value_type) for pair in zip(given, stored, strict=True))
    return given == stored and isinstance(given, bool) == isinstance(stored, bool)


def outcome(project):
    try:
        notices = project.upload().notices
    except DataError as error:
        return [(problem.kind, problem.field) for problem in error.report.problems]
    return project.shards(), [(notice.field, notice.line) for notice in notices]


@pytest.mark.parametrize("seed", range(25))
def test_however_the_file_is_cut_into_blocks(new_project, monkeypatch, seed):
    chance = random.Random(seed)
    makers = {name: random_maker(chance) for name in "abc"}
    rows = [{"id": n} | {name: make() for name, make in makers.items()} for n in range(40)]
    whole, in_blocks = new_project(), new_project()
    for project in (whole, in_blocks):
        project.write_rows(rows)
    result = outcome(whole)
    use_small_blocks(monkeypatch, 150)
    assert outcome(in_blocks) == result
    if isinstance(result, list):
        assert {kind for kind, _ in result} == {"type_conflict"}
        return
    [table] = (pq.read_table(pa.BufferReader(shard)) for shard in whole.shards().values())
    assert is_faithful(rows, table.to_pylist(), pa.list_(pa.struct(table.schema)))
    assert not in_blocks.upload(fresh=True).changed
