"""Arrow's parsers and the careful readers give the same rows, lines and findings."""

import csv
import io
import json
import os
import random
from collections import Counter

import pytest

from shardship.config.model import CsvSettings
from shardship.errors import DataError
from shardship.model.values import Rows
from shardship.readers import delimited as delimited_reader
from shardship.readers.manifest import read_parts
from shardship.readers.reading import Reading
from shardship.storage.finder import Finder
from tests.support.scanning import use_small_blocks

SEEDS = range(int(os.environ.get("SHARDSHIP_TEST_SEEDS", 120)))


def read(path, fast, **settings):
    """Each row with its line and the reader that gave it, then the findings and any error."""
    finder, findings, rows = Finder(str(path.parent)), [], []
    reading = Reading(path.name, findings.append, CsvSettings(**settings), fast=fast, exact=False)
    try:
        for part in read_parts(finder, finder.file(path.name), reading):
            if isinstance(part, Rows):
                values, lines, reader = part.values, part.lines, "careful"
            else:
                values, lines = part.rows(), part.places.lines.tolist()
                reader = "exact" if part.is_exact else "inexact"
            rows += [(row, line, reader) for row, line in zip(values, lines, strict=True)]
    except DataError as error:
        return [], [str(error)]
    return rows, findings


def text(rng):
    pieces = [
        *"aZé新😀 ,;|\t\"'\\\n{}:",
        "007",
        "null",
        "2024-01-02",
        "\r\n",
        "\0",
        "\u2028",
        '"k":',
    ]
    return "".join(rng.choices(pieces, k=rng.randrange(4)))


def value_maker(rng, depth=0):
    """Makes values of one random type."""
    kind = rng.choice(["int", "float", "number", "text", "bool", *["list", "object"] * (depth < 2)])
    nulls, absent = rng.choice([0, 0, 0.02, 0.3, 0.95]), rng.choice([0, 0, 0.01, 0.3])
    inner = kind in ("list", "object") and {k: value_maker(rng, depth + 1) for k in ("k", "é")}
    make = {
        "int": lambda: rng.randrange(-9, 2 ** rng.choice([4, 63])),
        "float": lambda: rng.uniform(-1, 1) * 10 ** rng.randint(-30, 10),
        "number": lambda: rng.choice([1, 1.0, -0.0, 0.5]),
        "text": lambda: text(rng),
        "bool": lambda: rng.random() < 0.5,
        "list": lambda: [inner["k"]() for _ in range(rng.randrange(3))],
        "object": lambda: {key: each() for key, each in inner.items() if rng.random() >= absent},
    }[kind]
    return lambda: None if rng.random() < nulls else make()


ODD_VALUES = [
    *(b"NaN", b"Infinity", b"-Infinity", b"Inf", b"-NaN", b"1e999", b"1e-999", b"-0", b"1E2"),
    *(b"9007199254740993", b"9223372036854775808", b"01", b"1.", b'"1"', b'"true"', b"true"),
    *(b'"\\ud800"', b'"\\udc00"', b'"\xff"', b'"\xed\xa0\x80"', b'"\t"', b"{}", b"[]", b"[null]"),
    *(b'1, "a": 2', b'null, "a": null', b'{"k": null, "k": null}', b'1, "new": 1', b"\r1", b"\n1"),
]
ODD_LINES = [
    b"",
    b" ",
    b"null",
    b"[]",
    b"{}",
    b"{}{}",
    b"{} null",
    b"{},",
    b"\xef\xbb\xbf{}",
    b"{}\0}",
]


def json_lines(rng):
    makers = {name: value_maker(rng) for name in "abc"[: rng.randint(1, 3)]}
    style = {"ensure_ascii": rng.random() < 0.5, "separators": rng.choice([None, (",", ":")])}
    rows = [{name: make() for name, make in makers.items()} for _ in range(60)]
    lines = [json.dumps(row, **style).encode() for row in rows]
    for _ in range(rng.randrange(4)):
        odd = [b'{"a": %s}' % rng.choice(ODD_VALUES)] * 3 + [rng.choice(ODD_LINES)]
        lines.insert(rng.randrange(10, 60), rng.choice(odd))
    return rng.choice([b"\n", b"\r\n"]).join(lines) + rng.choice([b"", b"\n"])


def loosely(value):
    """Without what an inexact batch may lose: 1 against 1.0, null keys and the order of keys."""
    if isinstance(value, dict):
        return {key: loosely(each) for key, each in sorted(value.items()) if each is not None}
    if isinstance(value, list):
        return list(map(loosely, value))
    return float(value) if type(value) is int and abs(value) <= 2**53 else value


def ragged_fields(rows):
    keys = {}

    def visit(value, path):
        if isinstance(value, dict):
            keys.setdefault(path, set()).add(frozenset(value))
        steps = value.items() if isinstance(value, dict) else ()
        for step, each in [(None, item) for item in value] if isinstance(value, list) else steps:
            visit(each, (*path, step))

    visit(rows, ())
    return {path for path, shapes in keys.items() if len(shapes) > 1 and len(path) > 1}


def test_json_lines(tmp_path, monkeypatch):
    readers = Counter()
    for seed in SEEDS:
        rng = random.Random(seed)
        use_small_blocks(monkeypatch, rng.randint(20, 500))
        (path := tmp_path / "rows.jsonl").write_bytes(json_lines(rng))
        (fast, findings), (careful, expected) = read(path, True), read(path, False)
        assert findings == expected, seed
        for (row, line, reader), (true_row, true_line, _) in zip(fast, careful, strict=True):
            form = loosely if reader == "inexact" else lambda each: sorted(each.items())
            assert (line, repr(form(row))) == (true_line, repr(form(true_row))), seed
            readers[reader] += 1
        seen_carefully = [row for row, _, reader in fast if reader == "careful"]
        assert ragged_fields(seen_carefully) == ragged_fields([row for row, *_ in careful]), seed
    assert min(readers[each] for each in ("careful", "exact", "inexact")) > 3 * len(SEEDS)


ODD_RECORDS = [
    *(
        b"",
        b"  ",
        b",,",
        b'"",\x1c,\xc2\xa0',
        b"1,2",
        b"1,2,3,4",
        b"1,2,3,,",
        b'5" nail,2,3',
        b"1,2\r3,4",
    ),
    *(
        b'1, "a,b",3',
        b'"a"b,2,3',
        b'1,"open,3',
        b"\xef\xbb\xbf1,2,3",
        b"1,\xff,3",
        b'1,"\r",3',
        b'"',
    ),
]


def delimited(rng, delimiter):
    file = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
    records = []
    for number in range(60):
        header = [rng.choice(["a", "a", ""]), "b", "c"]
        writer.writerow([text(rng) + "x" * (number < 4) for _ in "abc"] if number else header)
        records.append(file.getvalue()[:-2].encode())
        file.seek(0)
        file.truncate()
    odd = rng.choices(ODD_RECORDS, k=rng.randrange(4))
    # Which of two fatal faults is met first depends on where blocks end, so a bad byte comes alone.
    for record in [each for each in odd if b"\xff" in each] or odd:
        records.insert(rng.randrange(10, 60), record.replace(b",", delimiter.encode()))
    return rng.choice([b"\n", b"\r\n"]).join(records) + rng.choice([b"", b"\n"])


def test_delimited_text(tmp_path, monkeypatch):
    parsed, parse = Counter(), delimited_reader._parse_block

    def counted(*arguments):
        cells = parse(*arguments)
        parsed[cells is not None] += 1
        return cells

    for seed in SEEDS:
        rng = random.Random(seed)
        use_small_blocks(monkeypatch, rng.randint(20, 300))
        delimiter = rng.choice(",;\t")
        (path := tmp_path / "rows.csv").write_bytes(delimited(rng, delimiter))
        settings = {"delimiter": delimiter, "nulls": rng.choice([(), (), ("", "007")])}
        settings["quoting"] = rng.choice([True, True, True, False])
        monkeypatch.setattr(delimited_reader, "_parse_block", lambda *_: None)
        careful = read(path, True, **settings)
        monkeypatch.setattr(delimited_reader, "_parse_block", counted)
        assert read(path, True, **settings) == careful, seed
    assert min(parsed[True], parsed[False]) > len(SEEDS)


@pytest.mark.parametrize("late", ['{"o": {"k": 1}}', '{"o": {"k": 1, "j": null}}'])
def test_one_late_object_without_a_key_is_read_carefully(tmp_path, monkeypatch, late):
    use_small_blocks(monkeypatch, 100)
    (path := tmp_path / "rows.jsonl").write_text('{"o": {"k": 1, "j": 2}}\n' * 30 + late)
    assert read(path, True)[0][-1][2] == ("inexact" if "null" in late else "careful")
