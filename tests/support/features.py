"""Random `datasets` features, each with a function that makes values for it."""

import datetime as dt
from decimal import Decimal

import datasets

from tests.support.media import picture


def _scalars(chance):
    def moment():
        return dt.datetime(2000, 1, 1) + dt.timedelta(milliseconds=chance.randrange(10**12))

    def text():
        return "".join(chance.choices('aé"\n\0 \U0001f600', k=chance.randrange(4)))

    return {
        "null": lambda: None,
        "bool": lambda: chance.random() < 0.5,
        "int8": lambda: chance.randint(-128, 127),
        "uint16": lambda: chance.randrange(2**16),
        "int64": lambda: chance.randint(-(2**63), 2**63 - 1),
        "uint64": lambda: chance.randrange(2**63),
        "float16": lambda: chance.randrange(64) / 8,
        "float32": chance.random,
        "float64": lambda: chance.choice([chance.random(), 1.0, -0.0, float("nan"), float("inf")]),
        "string": text,
        "large_string": text,
        "binary": lambda: chance.randbytes(chance.randrange(4)),
        "large_binary": lambda: chance.randbytes(chance.randrange(4)),
        "date32": lambda: moment().date(),
        "time64[us]": lambda: moment().time(),
        "timestamp[ms]": moment,
        "timestamp[ns, tz=Europe/Paris]": lambda: moment().replace(tzinfo=dt.UTC),
        "duration[us]": lambda: dt.timedelta(microseconds=chance.randrange(10**9)),
        "decimal128(6, 2)": lambda: Decimal(chance.randrange(10**6)) / 100,
    }


def _special(chance):
    def file(make, ending):
        name = chance.choice([None, f"{chance.randrange(5)}.{ending}"])
        return {"bytes": make(chance.randrange(5)), "path": name}

    return [
        (datasets.ClassLabel(names=["z", "10", "a"]), lambda: chance.randint(-1, 2)),
        (datasets.Image(), lambda: file(picture, "png")),
        (datasets.Image(mode="L", decode=False), lambda: file(picture, "png")),
        (datasets.Pdf(), lambda: {"bytes": b"%PDF-1.4\n%%EOF\n", "path": None}),
        (datasets.Translation(["fr", "en"]), lambda: {"en": "cat", "fr": "chat"}),
        (datasets.Json(), lambda: chance.choice([{"b": 1, "a": [0.5]}, [1, "x"], 2])),
    ]


def random_feature(chance, depth=0):
    """The feature, and a function that makes a value for it."""
    kind = chance.choice(["scalar"] * 3 + ["special"] * 2 + ["list", "struct"] * (depth < 2) * 2)
    if not depth and chance.random() < 0.1:
        grid = datasets.Array2D((2, 2), chance.choice(["float32", "int16"]))
        return grid, lambda: [[chance.randrange(9) for _ in "ab"] for _ in "ab"]
    if kind == "scalar":
        dtype, make = chance.choice(list(_scalars(chance).items()))
        feature = datasets.Value(dtype)
    elif kind == "special":
        feature, make = chance.choice(_special(chance))
    elif kind == "struct":
        fields = {name: random_feature(chance, depth + 1) for name in chance.sample("zya", 2)}
        feature = {name: each for name, (each, _) in fields.items()}
        return feature, lambda: {name: make() for name, (_, make) in fields.items()}
    else:
        item, make_item = random_feature(chance, depth + 1)
        if chance.random() < 0.3:  # Parquet cannot hold a null list of fixed size
            return datasets.List(item, length=2), lambda: [make_item(), make_item()]
        feature = chance.choice([datasets.List, datasets.LargeList])(item)

        def make():
            return [make_item() for _ in range(chance.randrange(3))]

    return feature, lambda: None if chance.random() < 0.15 else make()
