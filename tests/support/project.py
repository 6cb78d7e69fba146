"""A dataset's folder, config, work folder and target, as a test's user has them."""

import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import datasets
import yaml
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, HfFileSystem

import shardship
from tests.support.media import picture

datasets.config.USE_PARQUET_EXPORT = False
CHECKOUT = Path(__file__).parents[2]


def settle():
    """Let new files age past the moment in which their times cannot be trusted."""
    time.sleep(0.06)


def utc_date():
    return time.strftime("%Y-%m-%d", time.gmtime())


def undecoded(dataset):
    def raw(feature):
        if isinstance(feature, dict):
            return {name: raw(each) for name, each in feature.items()}
        if isinstance(feature, datasets.List):
            return datasets.List(raw(feature.feature))
        is_media = isinstance(
            feature, (datasets.Image, datasets.Audio, datasets.Video, datasets.Pdf)
        )
        return type(feature)(decode=False) if is_media else feature

    features = datasets.Features(raw(dataset.features))
    return dataset if features == dataset.features else dataset.cast(features)


class Project:
    def __init__(self, folder, hub, on_hub):
        self.folder, self.hub = folder, hub
        self.root, self.work, self.out = folder / "data", folder / "work", folder / "out"
        self.config = folder / "shardship.yaml"
        self.repo = f"tester/r{uuid.uuid4().hex[:12]}" if on_hub else None
        self.options = {}
        self.root.mkdir()
        self.configure(manifest="rows.jsonl")

    # ---- the source

    def configure(self, **settings):
        self.settings = {"root": "data", **settings}
        self.config.write_text(yaml.safe_dump(self.settings, sort_keys=False))
        return self

    def amend(self, **settings):
        return self.configure(**self.settings | settings)

    def write(self, path, content):
        (file := self.root / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def write_rows(self, rows, path="rows.jsonl"):
        self.write(path, "".join(json.dumps(row) + "\n" for row in rows))

    def gallery(self, count=12, **settings):
        """Rows with an image of about 850 bytes each, in several shards."""
        rows = [{"id": f"k{n}", "note": f"n{n}", "image": f"img/{n}.png"} for n in range(count)]
        for number, row in enumerate(rows):
            self.write(row["image"], picture(number))
        self.write_rows(rows)
        usual = {"manifest": "rows.jsonl", "key": "id", "assets": {"image": "image"}}
        self.configure(**usual | {"shard_size": "4kB"} | settings)
        settle()
        return rows

    def embedded(self, rows):
        """The gallery's rows as a reader should get them."""
        return [row | {"image": self.file(row["image"])} for row in rows]

    def file(self, path):
        return path and {"bytes": (self.root / path).read_bytes(), "path": path}

    # ---- running shardship

    @property
    def places(self):
        target = {"repo": self.repo} if self.repo else {"out": self.out}
        return {"work": self.work} | target | self.options

    @property
    def source(self):
        return self.repo or str(self.out)

    def upload(self, **options):
        return shardship.upload(self.config, **{"retry_for": 5} | self.places | options)

    def diff(self, **options):
        return shardship.diff(self.config, **self.places | options)

    def verify(self, **options):
        return shardship.verify(self.config, **self.places | options)

    def command(self, verb, *arguments):
        places = [word for key, value in self.places.items() for word in (f"--{key}", value)]
        return [
            *map(str, [sys.executable, "-m", "shardship", verb, self.config, *places, *arguments])
        ]

    def cli(self, verb, *arguments, **settings):
        return run(self.command(verb, *arguments), **settings)

    # ---- the target

    def load(self, name=None, **options):
        HfFileSystem.clear_instance_cache()  # it remembers that a repo did not exist
        cache = tempfile.mkdtemp(dir=self.folder)
        return datasets.load_dataset(self.source, name, cache_dir=cache, **options)

    def rows(self, name=None, split="train", **options):
        return list(undecoded(self.load(name, split=split, **options)))

    def published(self, revision="main"):
        if self.repo:
            exists = self.repo in self.hub.state["repos"]
            files = self.hub.files(self.repo, revision) if exists else {}
        else:
            paths = [
                os.path.join(top, name) for top, _, names in os.walk(self.out) for name in names
            ]
            files = {
                path.removeprefix(f"{self.out}{os.sep}").replace(os.sep, "/"): Path(path)
                for path in filter(os.path.isfile, paths)
            }
        ignored = (".gitattributes", ".shardship/lock")
        return {
            name: path.read_bytes() for name, path in sorted(files.items()) if name not in ignored
        }

    def shards(self):
        return {name: data for name, data in self.published().items() if name.endswith(".parquet")}

    def card(self):
        return self.published()["README.md"].decode()

    def metadata(self):
        return yaml.load(self.card().split("\n---")[0], yaml.CSafeLoader)

    def head(self):
        return self.hub.head(self.repo, "main")["id"]

    def refs(self):
        return dict(self.hub.state["repos"][self.repo]["refs"])

    def tamper(self, files):
        """Change the target as someone else would. None deletes a file."""
        files = {
            name: data.encode() if isinstance(data, str) else data for name, data in files.items()
        }
        if not self.repo:
            for name, data in files.items():
                (path := self.out / name).parent.mkdir(parents=True, exist_ok=True)
                path.unlink() if data is None else path.write_bytes(data)
            return
        api = HfApi()
        api.create_repo(self.repo, repo_type="dataset", exist_ok=True)
        operations = [
            CommitOperationDelete(name) if data is None else CommitOperationAdd(name, data)
            for name, data in files.items()
        ]
        api.create_commit(self.repo, operations, repo_type="dataset", commit_message="By hand")

    def from_scratch(self):
        """A twin to which the present data has been published as a first release."""
        twin = Project(Path(tempfile.mkdtemp(dir=self.folder)), self.hub, bool(self.repo))
        twin.config = self.config
        twin.upload(workers=1)
        return twin

    def without_names(self):
        """All that is published, except what earlier releases may decide: the shards' names."""
        files, metadata = self.published(), self.metadata()
        indexes = metadata.pop("shardship")
        rest = [
            data for name, data in files.items() if name not in ("README.md", *indexes.values())
        ]
        return metadata, list(indexes), rest

    def is_as_from_scratch(self):
        return self.without_names() == self.from_scratch().without_names()


def run(command, **settings):
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **settings)
