"""A CSV column gets a type if its cells have one reading, and a question if they have two."""

import random
import re
import struct

import pytest
import yaml

from tests.support.scanning import Scan, use_small_blocks


@pytest.fixture(params=["one block", "many blocks"])
def column(request, tmp_path, monkeypatch):
    if request.param == "many blocks":
        use_small_blocks(monkeypatch, 4)
        monkeypatch.setattr("shardship.readers.records.BLOCK_BYTES", 1)

    def column(cells, delimiter=";", beside="k", **settings):
        lines = [("k", "x"), *((beside, cell) for cell in cells)]
        (tmp_path / "a.csv").write_text("".join(f'"{a}"{delimiter}"{b}"\n' for a, b in lines))
        settings["csv"] = {"header": True} | settings.get("csv", {})
        scan = Scan(tmp_path, manifest="a.csv", **settings)
        column.kinds = [each.kind for each in scan.scanned.findings]
        return [row["x"] for row in scan.rows], scan.findings

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "", "-9223372036854775808"], [1, None, -(2**63)]),
        (["1", "2", "0.5", "1e-07", "3.0", "1e+22"], [1.0, 2.0, 0.5, 1e-07, 3.0, 1e22]),
        (["12.50", "0.40", "1.25E+01", "12.5"], [12.5, 0.4, 12.5, 12.5]),
        (["12.50", "0.40", "3.00", "3", " .5 "], [12.5, 0.4, 3.0, 3.0, 0.5]),
        (["1", "2", "NA", "#N/A", "n/a", "nan", "NULL"], [1, 2, *[None] * 5]),
        (["NA", "NA", "0.5", "inf"], [None, None, 0.5, float("inf")]),
        (["1", "+3", "\u22124"], [1, 3, -4]),
        (["1", "2", "12,5"], [1.0, 2.0, 12.5]),
        (["1.007", "1.234,5", "1\u00a0000"], [1007.0, 1234.5, 1000.0]),
        (["1,007", "1,234.5"], [1007.0, 1234.5]),
        (["1.007", "0.345"], [1.007, 0.345]),
        (["1.000000000000000056e-01", "0.10000000000000001"], [0.1, 0.1]),
        (["true", "", "FALSE", "True", "NA"], [True, None, False, True, None]),
        (["1", "2", "007"], None),
        (["1", "NA", "007"], None),
        (["+44", "+1"], None),
        (["123", "12e3"], None),
        (["NA", "NA"], None),
        (["US", "NA"], None),
        (["9223372036854775808", "1"], None),
        (["1", "true"], None),
        (["1.2.3", "10.0.0.1"], None),
        (["a", "", "1", "b"], None),
    ],
)
def test_cells_with_one_reading_get_it_without_a_word(column, cells, values):
    assert repr(column(cells)) == repr((values or cells, []))


@pytest.mark.parametrize(
    ("cells", "line", "words"),
    [
        (["2", "3.1", "3.10"], 3, "both 3.1 and 3.10"),
        (["3.9", "3.10", "3.11"], 2, "both 3.9 and 3.10"),
        (["9007199254740993", "1", "0.5"], 2, "would round '9007199254740993'"),
        (["0.5", "0.12345678901234567890123"], 3, "would round"),
        (["0.5", "1e-999"], 3, "would round"),
        (["1", "2", "3", "X"], 5, "apart from 'X'"),
    ],
)
def test_numbers_that_stay_text_get_a_notice(column, cells, line, words):
    values, [(at, message)] = column(cells)
    assert values == cells
    assert at == line
    assert words in message
    assert column.kinds == ["stays_text"]


@pytest.mark.parametrize(
    ("cells", "delimiter", "name", "answers"),
    [
        (["7", "1.007"], ";", "decimal_mark", [[7.0, 1.007], [7, 1007]]),
        (["7", "1,007"], ";", "decimal_mark", [[7, 1007], [7.0, 1.007]]),
        (["7", "1,007"], ",", "decimal_mark", [[7, 1007], [7.0, 1.007]]),
        (["7", "1,2"], ",", "decimal_mark", [[7.0, 1.2]]),
        (["7", "1,234,567"], ",", "decimal_mark", [[7, 1234567]]),
        (["7", "?", "-"], ",", "numbers_as_text", [[7, None, None]]),
        (["7", "#DIV/0!"], ",", "numbers_as_text", [[7, None]]),
        (["7", "about 8", "9"], ",", "numbers_as_text", [[7, None, 9]]),
        (["7", "$12.50"], ",", "numbers_as_text", []),
        (["7", "(3.25)"], ",", "numbers_as_text", []),
        (["7", "\uff11\uff12"], ",", "numbers_as_text", []),
        (["7", "x", "8"], ",", "numbers_as_text", []),
    ],
)
def test_each_setting_that_a_question_names_settles_it(column, cells, delimiter, name, answers):
    _, [(line, message)] = column(cells, delimiter)
    assert (line, column.kinds) == (3, [name])
    settings = [yaml.safe_load(each) for each in re.findall("`(.*?)`", message)]
    results = [column(cells, delimiter, **each) for each in settings]
    assert repr(results) == repr([(values, []) for values in [*answers, cells]])


def test_two_decimal_marks_in_one_column_are_a_question(column):
    assert column(["1.5", "1,5"])[0] == ["1.5", "1,5"] and column.kinds == ["numbers_as_text"]


def test_the_delimiter_and_the_other_columns_tell_the_decimal_mark(column):
    assert column(["1.007"], ",") == column(["1.007"], beside="0.5") == ([1.007], [])
    assert column(["1,007"], beside="0,5") == ([1.007], [])
    assert column(["1.007"], ",", beside="1.234,5") == ([1007], [])
    assert column(["1,007"], ",", beside="1,234.5") == ([1007], [])
    assert column(["1.007"], beside="0,5")[1] and column.kinds == ["decimal_mark"]


def test_a_declared_number_is_read_with_the_mark_of_its_file(column):
    assert column(["1,5", "NA"], columns={"x": "float32"}) == ([1.5, None], [])
    assert column(["1.007"], columns={"x": "float64"}) == ([1.007], [])


def test_a_column_that_is_left_out_gets_no_question(column):
    assert column(["$1"], drop=["x"]) == column(["$1"], keep=["k"]) == (["$1"], [])


def test_floats_are_read_however_a_program_prints_them(column):
    rng = random.Random(0)
    floats = [rng.uniform(-1, 1) * 10 ** rng.randint(-8, 14) for _ in range(20)]
    cells = [f"{each:{style}}" for each in floats for style in (".3f", ".17g", "e", ".18e")]
    cells += map(repr, struct.unpack("20d", rng.randbytes(160)))
    assert column(cells) == (list(map(float, cells)), [])


@pytest.mark.parametrize(("decimal", "odd"), [(",", "1,234,567"), (".", "1.234.567")])
def test_a_number_that_the_stated_decimal_mark_cannot_read_is_a_question(column, decimal, odd):
    values, [(line, text)] = column(["1", odd], csv={"decimal": decimal})
    assert (values, line, column.kinds) == (["1", odd], 3, ["numbers_as_text"])
    assert odd in text
