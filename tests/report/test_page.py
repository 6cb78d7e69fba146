"""The diff page, as Chromium shows it."""

import re
import shutil

import pytest

from tests.support import browser
from tests.support.media import picture, sound
from tests.support.project import settle

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
HOSTILE = "</td><script>document.title='run'</script><img src=x>\u202e"


def page_of(project, before, after):
    project.write_rows(before)
    project.upload()
    project.write_rows(after)
    project.diff(html=(page := project.folder / "diff.html"))
    assert not re.search(r'(src|href)="(?!data:)', page.read_text())
    return page


def test_it_shows_both_sides_and_keeps_text_as_text(project):
    rows = project.gallery(40)
    project.write("new.png", picture(99, 64))
    settle()
    edited = [rows[0] | {"note": HOSTILE, HOSTILE: 1}, rows[1] | {"image": "new.png"}]
    page = page_of(project, rows, [*edited, *rows[2:-1], rows[-1] | {"id": HOSTILE}])
    widths, scripts, shards, text = browser.evaluate(
        page,
        '[all("img").map(i => i.naturalWidth), all("script").length, all(".map i").length,'
        ' all("main")[0].innerText]',
    )
    assert widths == [16, 16, 64, 16, 16]
    assert scripts == 0
    assert shards > 5
    assert r"<img src=x>\u202e" in text


def test_boxes_lie_on_their_objects_and_sound_plays(project):
    def row(second):
        objects = {"bbox": [[0, 0, 10, 10], [400, 200, 200, 400]], "category": ["cat", second]}
        return {"id": 1, "image": "a.png", "clip": "a.wav", "objects": objects}

    project.write("a.png", picture(0, 800))
    project.write("a.wav", sound())
    project.amend(key="id", assets={"image": "image", "clip": "audio"})
    project.amend(columns={"objects.category[]": {"class_label": ["cat", "dog", "fox"]}})
    page = page_of(project, [row("dog")], [row("fox")])
    box, labels, cells, seconds = browser.evaluate(
        page,
        """[(([i, b]) => [b.x + b.width / 2 - i.x, b.y + b.height / 2 - i.y].map(n => n / i.width))(
                all(".new img, .new .own rect").map(each => each.getBoundingClientRect())),
            all(".own text, .new .shared text").map(each => each.textContent),
            all("section > table tr:last-child > *").map(each => each.innerText.trim()),
            all("audio").map(each => each.duration)]""",
    )
    assert box == pytest.approx([500 / 800, 400 / 800], abs=0.005)
    assert (labels, seconds) == (["dog", "cat", "fox"], [0.05])
    assert cells == ["objects[1].category", "dog", "fox"]


def test_the_changed_words_of_a_long_chat_are_marked(project):
    def row(city, year):
        said = f"{'So. ' * 2000}It is {city}, {'and so ' * 100}since {year}.{' Bye.' * 2000}"
        turns = [{"role": "user", "content": f"question {n}"} for n in range(80)]
        return {"id": 1, "messages": [*turns, {"role": "assistant", "content": said}]}

    page = page_of(project.amend(key="id"), [row("Lyon", 1900)], [row("Paris", 987)])
    marks, place, length = browser.evaluate(
        page,
        '[all("mark").map(m => m.innerText), all("section th")[0].innerText.split(/\\n+/),'
        ' all(".new")[0].innerText.length]',
    )
    assert marks == ["Lyon", "1900", "Paris", "987"]
    assert place == ["messages[80].content", "role: assistant"]
    assert length < 1000
