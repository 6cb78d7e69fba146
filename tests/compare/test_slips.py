"""Seeded histories of uploads, patches and slips, judged by what `load_dataset` gives.

No run that succeeds without `allow_removals` may break promise 11 or 12, and ordinary work is
never stopped. The oracle here goes by plain rows, and shares no code with the guard.
"""

import copy
import itertools
import random
from collections import Counter

import datasets

import shardship
from shardship import ConfigError, DataError, TargetError
from tests.support.media import picture

QUICK, LONG, STEPS = 8, 400, 14
BLANK = (None, "")


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(LONG if metafunc.config.getoption("full_sweep") else QUICK))


def test_no_slip_loses_anything_and_ordinary_work_goes_on(project, monkeypatch, seed):
    monkeypatch.setattr("os.fsync", lambda _: None)  # only a power cut could tell
    history = History(project, seed)
    steps = [history.slip] * 4 + [history.patch] * 3 + [history.ordinary_upload] * 2
    steps += [history.edit] if history.has_key else []
    try:
        for _ in range(STEPS):
            history.random.choice(steps)()
    except Exception as error:
        error.add_note("\n".join(history.log))
        raise
    # The config may be that of a refused slip, and name a subset that was pruned.
    assert not shardship.verify(**project.places).problems


def cells(row, columns):
    return tuple(row.get(name) for name in columns)


def split_losses(old, new, is_keyed):
    """What promise 12 forbids between two lists of rows."""
    if not new:
        return ["the split is gone"]
    common = [name for name in old[0] if name in new[0]]
    losses = [f"{name} is gone" for name in old[0] if name not in common]
    by = ["id"] if is_keyed else common
    removed = Counter(cells(row, by) for row in old) - Counter(cells(row, by) for row in new)
    if removed.total() * 2 > len(old):
        losses.append("most rows are gone")
    now = {row["id"]: row for row in new}
    for name in common:
        filled = [row["id"] for row in old if row[name] not in BLANK]
        if sum(key in now and now[key][name] in BLANK for key in filled) * 2 > len(filled):
            losses.append(f"most of {name} is empty")
    return losses


class History:
    """A user with a source, {subset: {split: rows}}, and the oracle that watches the dataset."""

    def __init__(self, project, seed):
        self.project, self.random, self.log = project, random.Random(seed), []
        self.has_key, self.has_images, self.has_email = seed & 1, seed & 2, seed % 3 == 0
        self.numbers, self.loaded, self.features = itertools.count(), {}, {}
        self.written = {}  # by (subset, split, id): the cells that patches have written
        self.deleted = {}  # likewise, the rows that they have removed
        self.ever_patched = set()
        self.seen = {}  # what each state of a subset loads as, so that none is loaded twice
        splits = ["train", "test"][: self.random.choice([1, 2, 2])]
        subsets = ["en", "fr"] if seed & 4 else ["default"]
        source = {name: {split: self.new_rows(8) for split in splits} for name in subsets}
        self.sources = [source]
        self.upload(source)

    def new_rows(self, count):
        rows = [
            {"id": n, "text": f"text {n}", "score": n % 7 / 2}
            for n in itertools.islice(self.numbers, count)
        ]
        for row in rows if self.has_images else ():
            row["image"] = f"{row['id']}.png"
            self.project.write(row["image"], picture(row["id"]))
        return rows

    def some_split(self, source):
        subset = self.random.choice(list(source))
        split = self.random.choice(list(source[subset]))
        return subset, split, source[subset][split]

    # ---- running, and judging the result

    def upload(self, source, *, with_config=True, **options):
        source = copy.deepcopy(source)
        for splits in source.values():
            for row in itertools.chain(*splits.values()) if self.has_email else ():
                row["email"] = "a@example.org"
        if with_config:
            self.configure(source)
            self.run(self.project.config, source, options)
            return
        for subset, splits in source.items():
            if subset in self.loaded:  # one that was pruned remembers nothing
                self.run(splits, {subset: splits}, options | {"subset": subset})

    def configure(self, source):
        subsets = {}
        for subset, splits in source.items():
            subsets[subset] = {"manifest": {split: f"{subset}-{split}.jsonl" for split in splits}}
            for split, rows in splits.items():
                self.project.write_rows(rows, f"{subset}-{split}.jsonl")
        settings = {"columns": {"score": "float32"}, "expect": {"range": {"score": [0, 9]}}}
        settings |= {"key": "id"} if self.has_key else {}
        settings |= {"assets": {"image": "image"}} if self.has_images else {}
        settings |= {"drop": ["email"]} if self.has_email else {}
        size = "3kB" if self.has_images else 100
        self.project.configure(subsets=subsets, shard_size=size, **settings)

    def run(self, data, source, options):
        """`source` has the splits that a whole upload names."""
        before, features = self.loaded, self.features
        places = self.project.places | {"root": self.project.root, "workers": 1}
        self.log.append(f"  {'config' if data is self.project.config else data} {options}")
        files = self.project.published()
        try:
            shardship.upload(data, **places | options)
        except (ConfigError, DataError, TargetError) as error:
            self.log.append(f"  refused: {error}")
            assert self.project.published() == files
            raise
        if self.project.published() != files:
            self.load()
        self.judge_memory()
        if not options.get("allow_removals"):
            assert not self.losses(before, features, source, options)
            assert not source or not self.undone_patches(source, options)
        for claims in (self.written, self.deleted):
            for subset, split, key in list(claims):
                is_pruned = options.get("prune") and self.is_named_by(subset, source, options)
                if split in source.get(subset, ()) or is_pruned:
                    del claims[subset, split, key]

    def load(self):
        self.loaded, self.features = {}, {}
        metadata, shards = self.project.metadata(), self.project.shards()
        for entry in metadata["configs"]:
            subset = entry["config_name"]
            infos = [each for each in metadata["dataset_info"] if each["config_name"] == subset]
            own = [each for each in shards.items() if each[0].startswith(f"{subset}/")]
            if (state := (repr([entry, infos]), *own)) not in self.seen:
                self.seen[state] = self.load_subset(subset)
            self.features[subset], self.loaded[subset] = self.seen[state]

    def load_subset(self, subset):
        def by_path(row):
            return row | {"image": row["image"]["path"]} if row.get("image") else row

        splits = self.project.load(subset, streaming=True)
        rows = {str(name): list(map(by_path, each.decode(False))) for name, each in splits.items()}
        return next(iter(splits.values())).features, rows

    def judge_memory(self):
        """Promise 11: the key, the asset, the declared type, the rule and the `drop` all hold."""
        for subset, splits in self.loaded.items():
            features = self.features[subset]
            assert features["score"] == datasets.Value("float32")
            assert not self.has_images or isinstance(features["image"], datasets.Image)
            assert "email" not in features
            for rows in splits.values():
                assert all(0 <= (row["score"] or 0) <= 9 for row in rows)
                assert not self.has_key or len({row["id"] for row in rows}) == len(rows)

    @staticmethod
    def is_named_by(subset, source, options):
        """With no config, `prune` speaks only for the subset that is uploaded."""
        return subset in source or "subset" not in options

    def losses(self, before, features, source, options):
        losses = []
        for subset, splits in before.items():
            may_prune = options.get("prune") and self.is_named_by(subset, source, options)
            for split, old in splits.items():
                if may_prune and split not in source.get(subset, ()):
                    continue
                new = self.loaded.get(subset, {}).get(split, [])
                # Rows with no key are known by the path of their image, which goes with their id.
                losses += split_losses(old, new, self.has_key or self.has_images)
                if options.get("limit") and len(new) < len(old):
                    losses.append("a trial removed rows")
            for name, feature in self.features.get(subset, {}).items():
                if features[subset].get(name, feature) != feature:
                    losses.append(f"{name} has another type")
        return losses

    def undone_patches(self, source, options):
        undone = []
        for (subset, split, key), written in self.written.items():
            is_pruned = options.get("prune") and self.is_named_by(subset, source, options)
            rows = self.loaded.get(subset, {}).get(split)
            is_kept = any(row["id"] == key and written.items() <= row.items() for row in rows or ())
            if not is_kept and not (is_pruned and rows is None):
                undone.append(f"row {key} is not as it was patched")
        for (subset, _, key), deleted in self.deleted.items():
            for row in itertools.chain(*self.loaded.get(subset, {}).values()):
                by = ["id"] if self.has_key or self.has_images else deleted.keys() & row.keys()
                if cells(row, by) == cells(deleted, by):
                    undone.append(f"row {key} is back")
        return undone

    # ---- patches, which have no config and are never refused

    def patch(self):
        subset, split, rows = self.some_split(self.loaded)
        kind = self.random.choice(
            ["append", "delete", "empty", "upsert"][: 4 if self.has_key else 3]
        )
        self.log.append(f"patch: {kind} in {subset}/{split}")
        options = {"subset": subset, "split": split, "mode": kind}
        if kind == "append":
            given = self.new_rows(self.random.randint(1, 3))
        elif kind == "upsert":
            given = [{"id": self.random.choice(rows)["id"], "text": f"fix {next(self.numbers)}"}]
        else:
            self.delete(subset, split, rows if kind == "empty" else [self.random.choice(rows)])
            return
        self.run(given, {}, options)
        for row in given:
            self.written.setdefault((subset, split, row["id"]), {}).update(row)
            self.ever_patched.add(row["id"])

    def delete(self, subset, split, rows):
        is_whole_split = len(rows) == len(self.loaded[subset][split])
        if is_whole_split and len(self.loaded[subset]) == 1:
            return
        options = {"mode": "delete", "allow_removals": is_whole_split}
        by = {} if self.has_key else {"by": "id"}
        places = {"subset": subset, "split": split}
        self.run([{"id": row["id"]} for row in rows], {}, options | by | places)
        for row in rows:
            self.written.pop((subset, split, row["id"]), None)
            if not any(row["id"] == r["id"] for each in self.loaded[subset].values() for r in each):
                self.deleted[subset, split, row["id"]] = row

    def edit(self):
        """An edit speaks for its column in every row of the splits that it changes."""
        subset, split, rows = self.some_split(self.loaded)
        key, text = self.random.choice(rows)["id"], f"edited {next(self.numbers)}"
        self.log.append(f"edit: row {key} in {subset}/{split}")

        def transform(row, ctx):
            return {"text": text if row["id"] == key else row["text"]}

        shardship.edit(subset=subset, transform=transform, workers=1, **self.project.places)
        self.load()
        self.written.setdefault((subset, split, key), {})["text"] = text
        self.ever_patched.update(
            row["id"] for row in itertools.chain(*self.loaded[subset].values())
        )

    # ---- whole uploads

    def ordinary_upload(self):
        """The source catches up with the dataset, and has some news of its own."""
        source = copy.deepcopy(self.loaded)
        subset, split, rows = self.some_split(source)
        own = [row for row in rows if row["id"] not in self.ever_patched]
        few = self.random.sample(own, min(len(own), len(rows) // 3))
        kind = self.random.choice(["nothing", "rows", "column", "mend", "remove", "shuffle"])
        self.log.append(f"ordinary: {kind} in {subset}/{split}")
        if kind == "rows":
            rows += self.new_rows(3)
        elif kind == "column":
            name = f"extra{next(self.numbers)}"
            for row in itertools.chain(*source[subset].values()):
                row[name] = f"more on {row['id']}"
        elif kind == "mend":
            for row in few:
                row["text"] = f"mended {next(self.numbers)}"
        elif kind == "remove":
            rows[:] = [row for row in rows if row not in few]
        elif kind == "shuffle":
            self.random.shuffle(rows)
        self.sources.append(source)
        self.upload(source, with_config=self.has_email or self.random.random() < 0.6)

    def slip(self):
        source = copy.deepcopy(self.random.choice([self.loaded, *self.sources[-2:]]))
        subset, split, rows = self.some_split(source)
        options = {"with_config": self.random.random() < 0.5}
        kind = self.random.choice(
            [
                "old",
                "old",
                "mode",
                "limit",
                "prune",
                "one split",
                "column",
                "blank",
                "value",
                "move",
            ]
        )
        self.log.append(f"slip: {kind} in {subset}/{split}")
        column = self.random.choice([name for name in rows[0] if name != "id"])
        if kind == "mode":
            source = {subset: {split: self.new_rows(self.random.choice([2, 12]))}}
        elif kind == "limit":
            options |= {"limit": self.random.randint(3, 9), "prune": self.random.random() < 0.5}
        elif kind in ("prune", "one split"):
            source, options["prune"] = {subset: {split: rows}}, kind == "prune"
        elif kind == "column":
            for row in itertools.chain(*source[subset].values()):
                row.pop(column, None)  # a source's newest rows may lack it
        elif kind == "blank":
            for row in rows:
                row[column] = None
        elif kind == "value":
            wrong = [{"id": rows[0]["id"]}] if self.has_key else []
            rows[-1] |= self.random.choice([{"score": 99}, {"score": "high"}, *wrong])
        elif kind == "move" and len(source[subset]) > 1 and len(rows) > 1:
            gone = [row for row in rows if (subset, split, row["id"]) in self.deleted]
            rows.remove(row := (gone or rows)[0])
            source[subset]["test" if split == "train" else "train"].append(row)
        try:
            self.upload(source, **options)
        except (ConfigError, DataError, TargetError):
            return
