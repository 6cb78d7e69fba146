"""Whether a label that is made of digits is a class's name or its number."""

import pytest

import shardship
from tests.support.media import picture
from tests.support.project import settle

LETTERS = [{"id": 1, "label": "a"}, {"id": 2, "label": "b"}]


def labels(project):
    dataset = project.load(split="train")
    return dataset.features["label"].names, list(dataset["label"])


@pytest.mark.parametrize("mode", ["replace", "append"])
@pytest.mark.parametrize("columns", [{"label": "class_label"}, {}])
def test_text_is_always_a_name(project, mode, columns):
    project.write_rows(LETTERS)
    project.amend(key="id", columns={"label": "class_label"}).upload()
    project.write_rows([*LETTERS, {"id": 3, "label": "1"}])
    project.amend(columns=columns).upload(mode=mode)
    assert labels(project) == (["a", "b", "1"], [0, 1, 2])


def test_a_folder_named_by_a_digit_is_a_new_class(project):
    for number, folder in enumerate(["all/a", "all/b", "more/1"]):
        project.write(f"{folder}/x.png", picture(number))
    settle()
    shardship.upload(project.root / "all", **project.places)
    shardship.upload(project.root / "more", mode="append", **project.places)
    assert labels(project) == (["a", "b", "1"], [0, 1, 2])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("new.csv", "id,label\n3,1\n4,c\n5,-1\n6,\n"),
        ("new.json", '[{"id":3,"label":1},{"id":4,"label":"c"},{"id":5,"label":-1},{"id":6}]'),
    ],
)
def test_a_patch_may_give_numbers_among_names(project, name, text):
    shardship.upload(LETTERS, key="id", columns={"label": "class_label"}, **project.places)
    shardship.upload(project.write(name, text), mode="append", **project.places)
    assert labels(project) == (["a", "b", "c"], [0, 1, 1, 2, -1, None])
