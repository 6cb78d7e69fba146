"""What `load_dataset` gives for a set of published files. Equal sets are loaded only once."""

import hashlib
import re
import tempfile
from functools import cache
from pathlib import Path

import datasets
import yaml

_LINK = re.compile(
    r"(?:hf://datasets/(?P<repo>.+)@(?P<commit>\w+)|.+)/(?P<path>\.shardship-files/.+)"
)


def metadata_of(files):
    card = files.get("README.md", b"").decode()
    return yaml.load(card.split("\n---")[0], yaml.CSafeLoader) or {}


def loaded(files, hub=None):
    """The rows of each subset's train split, as tuples. A dataset that fails to load gives {}.

    A link is replaced by its file, which must be among `files`, and at the commit that it names.
    """
    subsets = _subsets(files.get("README.md", b""))
    shards = {path: data for path, data in files.items() if path.endswith(".parquet")}
    if not subsets:
        assert not shards, "with no card, `load_dataset` would take whatever files there are"
    state = {}
    for entry, card in subsets:
        name = entry["config_name"]
        # Only the folders that its patterns name, so that other subsets do not defeat the cache.
        own = tuple(each for each in shards.items() if each[0].split("/")[0] + "/" in str(entry))
        if rows := _load(name, card, own):
            state[name] = tuple(tuple(_followed(cell, files, hub) for cell in row) for row in rows)
    return state


@cache
def _subsets(readme):
    """Each subset's entry in the card, and the metadata of a card that has only that subset."""
    metadata = metadata_of({"README.md": readme})
    infos = metadata.get("dataset_info", [])
    infos = infos if isinstance(infos, list) else [infos]
    by_name = {info.get("config_name", "default"): [info] for info in infos}
    subsets = []
    for entry in metadata.get("configs") or ():
        own = {"configs": [entry], "dataset_info": by_name.get(entry["config_name"], [])}
        subsets.append((entry, yaml.dump(own, Dumper=yaml.CSafeDumper)))
    return subsets


def _followed(cell, files, hub):
    if isinstance(cell, list):
        return tuple(_followed(each, files, hub) for each in cell)
    if not isinstance(cell, dict) or not (link := _LINK.fullmatch(cell.get("path") or "")):
        return cell
    if link["commit"]:
        entry = hub.head(link["repo"], link["commit"])["tree"][link["path"]]
        assert entry["sha256"] == hashlib.sha256(files[link["path"]]).hexdigest()
    return files[link["path"]]


@cache
def _load(name, card, shards):
    with tempfile.TemporaryDirectory() as folder:
        for path, data in [("README.md", f"---\n{card}---\n".encode()), *shards]:
            (file := Path(folder, "dataset", path)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(data)
        try:
            rows = datasets.load_dataset(f"{folder}/dataset", name, cache_dir=f"{folder}/cache")
        except FileNotFoundError:
            assert "unfinished-release" in card, f"{name} has lost its shards"
            return None
        return tuple(tuple(row.values()) for row in rows["train"].data.to_pylist())
