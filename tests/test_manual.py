"""The manual's examples run, and its links lead somewhere."""

import gzip
import json
import re

import datasets
import pytest
import yaml

import shardship
from shardship.config.model import CONFIG_KEYS
from shardship.scan.layouts.formats import LAYOUTS
from tests.support import layouts, manual
from tests.support.media import clip, picture, sound
from tests.support.project import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]


def pets(project, owner):
    for number in range(1, 7):
        project.write(f"pets/{number}.png", picture(number))
    rows = "".join(f"{n},{n}.png,{'cat' if n % 2 else 'dog'}\n" for n in range(1, 7))
    project.write("pets/pets.csv", f"id,photo,species\n{rows}")


def published_pets(project, owner):
    pets(project, owner)
    shardship.upload("pets", repo=f"{owner}pets", columns={"species": "class_label"})


def birds(project, owner):
    for seed, part in enumerate(("train", "val")):
        layouts.write_coco(
            project, f"birds/annotations/instances_{part}.json", f"birds/{part}", 3, seed
        )


def talks(project, owner):
    for name in ("a1", "a2", "b1", "c1", "d1"):
        project.write(f"talks/clips/{name}.wav", sound(name))


def matches(project, owner):
    for name in ("final", "heat", "derby"):
        project.write(f"matches/clips/{name}.mp4", clip(name))


def meetings(project, owner):
    for name in ("monday", "tuesday"):
        project.write(f"meetings/{name}.wav", sound(name, seconds=4))


def corpus(project, owner):
    for name in ("en/train", "en/test", "fr/train"):
        row = {"id": name, "text": "Words.", "author_email": "a@example.org"}
        project.write(f"corpus/{name}-000.jsonl.gz", gzip.compress(json.dumps(row).encode()))


def logs(project, owner):
    project.write_rows([{"id": 1, "level": "info", "message": "New."}], "logs/days/01.jsonl")


def published_posts(project, owner):
    posts = [{"id": number, "author": name} for number, name in enumerate(["ada", "bo", "cy"])]
    shardship.upload(posts, repo=f"{owner}posts", key="id", tag="v1")


# What each page takes for granted.
GIVEN = {
    "README.md": pets,
    "docs/walkthrough.md": None,
    "docs/memory.md": None,
    "docs/guides/push-to-hub.md": None,
    "docs/guides/detection.md": birds,
    "docs/guides/speech.md": talks,
    "docs/guides/video.md": matches,
    "docs/guides/recordings.md": meetings,
    "docs/guides/text.md": corpus,
    "docs/guides/appends.md": logs,
    "docs/guides/long-jobs.md": None,
    "docs/guides/takedown.md": published_posts,
    "docs/guides/embeddings.md": published_pets,
    "docs/guides/promoting.md": pets,
    "docs/guides/labels.md": published_pets,
}


@pytest.mark.parametrize("page", GIVEN)
def test_a_page_works_as_written(on_lfs, monkeypatch, run_command, page):
    monkeypatch.chdir(on_lfs.root)
    owner, variables = (
        manual.new_owner(),
        {"dataset": datasets.Dataset.from_dict({"text": ["Fine."]})},
    )
    if GIVEN[page]:
        GIVEN[page](on_lfs, owner)
    manual.follow(CHECKOUT / page, run_command, lambda code: exec(code, variables), owner)
    assert any(name.startswith(owner) for name in on_lfs.hub.state["repos"])


def test_every_guide_is_run():
    assert {f"docs/guides/{page.name}" for page in CHECKOUT.glob("docs/guides/*.md")} <= set(GIVEN)


def test_the_example_of_a_new_format_works(project, monkeypatch):
    [(_, code)], variables = manual.blocks(CHECKOUT / "docs/extending.md"), {}
    exec(code, variables)
    monkeypatch.setitem(LAYOUTS, "lines", variables["Lab"])
    for path, content in {"a.lab": "Hello.\n", "a.wav": sound(), "b.lab": ""}.items():
        project.write(f"test/{path}", content)
    [problem] = layouts.problems_of(project.configure(format="lines"))
    assert problem.startswith("test/b.lab: ")
    assert layouts.stored(project) == {"test": [{"audio": "test/a.wav", "text": "Hello."}]}


def test_every_config_in_the_manual_has_only_known_keys():
    for page in PAGES:
        for language, text in manual.blocks(page):
            settings = yaml.safe_load(text) if language == "yaml" else {}
            is_a_config = settings.keys() & set(CONFIG_KEYS)
            assert not is_a_config or settings.keys() <= set(CONFIG_KEYS), page.name


def test_every_config_key_is_in_the_reference():
    reference = (CHECKOUT / "docs/config.md").read_text(encoding="utf-8")
    assert [key for key in CONFIG_KEYS if f"`{key}`" not in reference] == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_link_and_source_path_leads_somewhere_and_every_page_is_listed():
    broken, listed = [], set()
    for page in PAGES:
        text = page.read_text(encoding="utf-8")
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / path).resolve() if path else page
            listed |= {target} if page == PAGES[0] else set()
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
        paths = re.findall(r"`((?:pipeline|tests)/[\w/.]+)`", text)
        broken += [f"{page.name}: {path}" for path in paths if not (CHECKOUT / path).exists()]
    assert broken == []
    assert [page.name for page in PAGES[1:] if page.resolve() not in listed] == []
