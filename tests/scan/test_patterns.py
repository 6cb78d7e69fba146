"""Subsets and splits that are named by the manifests' paths."""

import pytest

from shardship import ConfigError
from tests.support.layouts import stored


def write(project, *paths):
    for path in paths:
        project.write_rows([{"from": path}], path)


def published(project):
    names = [each["config_name"] for each in project.metadata()["configs"]]
    return {
        (name, split): [row["from"] for row in rows]
        for name in names
        for split, rows in stored(project, name).items()
    }


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        (
            "data/{subset}/{split}-*.jsonl",
            {
                ("en", "train"): ["data/en/train-2-of-9.jsonl", "data/en/train-10.jsonl"],
                ("en", "hard"): ["data/en/hard-0.jsonl"],
                ("fr", "train"): ["data/fr/train-0.jsonl"],
            },
        ),
        (
            "{subset}_{split}.jsonl",
            {("zh", "dev"): ["zh_dev.jsonl"], ("zh_cn", "train"): ["zh_cn_train.jsonl"]},
        ),
        ("**/{split}.jsonl", {("default", "test"): ["a/b/test.jsonl", "test.jsonl"]}),
    ],
)
def test_names_are_taken_from_the_path(project, pattern, expected):
    write(project, *(path for paths in expected.values() for path in paths))
    project.configure(manifest=pattern).upload()
    assert published(project) == expected
    assert not project.upload().changed
    assert not project.verify().problems


def test_one_subset_of_a_pattern_can_be_released_and_a_lost_one_pruned(project):
    write(project, "en.jsonl", "fr.jsonl")
    project.configure(manifest="{subset}.jsonl").upload(subset="fr")
    assert list(published(project)) == [("fr", "train")]
    with pytest.raises(ConfigError, match=r"the data has no subset 'fra'. Did you mean 'fr'"):
        project.upload(subset="fra")
    (project.root / "fr.jsonl").unlink()
    project.upload(prune=True, allow_removals=True)
    assert list(published(project)) == [("en", "train")]


@pytest.mark.parametrize(
    ("pattern", "paths", "expected"),
    [
        ("{split}.jsonl", ["dev-clean.jsonl"], "dev-clean.jsonl: 'dev-clean' cannot name a split"),
        ("{subset}.jsonl", ["data.jsonl"], "'data' cannot name a subset"),
        ("{subset}/*.jsonl", ["a.jsonl"], "no file at '{subset}/\\*.jsonl'"),
        ("*-{subset}.jsonl", ["1-en.jsonl", "2-EN.jsonl"], "differ only in case"),
    ],
)
def test_a_path_that_gives_no_usable_name_is_refused(project, pattern, paths, expected):
    write(project, *paths)
    with pytest.raises(ConfigError, match=expected):
        project.configure(manifest=pattern).upload()


def test_the_split_flag_picks_one_of_the_configs_splits(project):
    write(project, "a.jsonl", "b.jsonl")
    project.configure(manifest={"train": "a.jsonl", "test": "b.jsonl"}).upload(split="test")
    assert published(project) == {("default", "test"): ["b.jsonl"]}
    with pytest.raises(ConfigError, match="`manifest` has no 'dev'"):
        project.upload(split="dev")
