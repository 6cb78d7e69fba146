"""A URL's copy follows its server, and is the file's own bytes."""

import gzip
import time
from email.utils import formatdate

import brotli
import pytest

from shardship import DataError
from tests.support.web import LoopWeb

PAST, FUTURE = formatdate(1e9, usegmt=True), formatdate(time.time() + 9000, usegmt=True)


@pytest.fixture
def web():
    with LoopWeb() as server:
        yield server


def contents(project):
    return [row["file"]["bytes"] for row in project.rows()]


def page(content, headers):
    """Answers 304 to a request that quotes its ETag or its date."""

    def answer(call):
        quoted = {call.headers["If-None-Match"], call.headers["If-Modified-Since"]} - {None}
        return (304, {}) if quoted & {*headers.values()} else (200, headers, content)

    return answer


def test_the_server_is_asked_as_its_headers_allow(project, web):
    headers = {
        "/etag": {"ETag": '"1"', "Last-Modified": PAST},
        "/date": {"Last-Modified": PAST},
        "/just-now": {"Last-Modified": FUTURE},
        "/bare": {},
        "/aged": {"Cache-Control": "max-age=600", "Age": "600"},
        "/no-cache": {"Cache-Control": "no-cache", "Expires": FUTURE},
        "/max-age": {"Cache-Control": "public, max-age=600"},
        "/expires": {"Expires": FUTURE},
    }
    web.publishing(project, {k: page(b"old", v) for k, v in headers.items()}, "binary", key="id")
    project.upload()
    del web.log[:], web.headers[:]
    assert not project.upload().changed
    asked = {
        path: [name for name in sent if name.startswith("If-")]
        for path, sent in zip(web.log, web.headers, strict=True)
    }
    conditional = {"/etag": ["If-None-Match"], "/date": ["If-Modified-Since"]}
    assert (asked, len(web.log)) == ({path: [] for path in [*headers][2:6]} | conditional, 6)
    web.pages |= dict.fromkeys(headers, page(b"new", {}))
    project.upload()
    assert contents(project) == [b"new"] * 6 + [b"old"] * 2


def test_an_older_work_folder_does_not_undo_a_newer_one(project, web):
    web.publishing(project, {"/a": page(b"old", {"ETag": "1"})}, "binary", key="id").upload()
    web.pages["/a"] = page(b"new", {"ETag": "2"})
    project.upload(work=project.folder / "other")
    assert (project.upload().changed, contents(project)) == (False, [b"new"])


def test_a_redirect_that_moves_is_followed_whatever_the_old_file_said(project, web):
    same = {"ETag": "1", "Cache-Control": "max-age=600"}
    web.pages |= {"/v1": page(b"one", same), "/v2": page(b"two", same)}
    moving = [(302, {"Location": "/v1"}), (302, {"Location": "/v2"})]
    web.publishing(project, {"/latest": moving}, "binary", key="id").upload()
    project.upload()
    assert contents(project) == [b"two"]


@pytest.mark.parametrize("death", [404, None, (200, {}, b"<html>For sale")])
def test_a_link_that_has_died_keeps_its_copy(project, web, death):
    web.publishing(project, {"/a.bin": [b"mine", death]}, "binary").upload()
    report = project.upload(retry_for=0)
    assert not report.changed
    assert [(n.kind, n.line) for n in report.notices] == [("copy_kept", 1)]


def test_noai_is_a_question(project, web):
    tags = ["noindex, NoAI", "noimageai", "otherbot: noai", "noindex, nofollow"]
    pages = {f"/{n}": page(b"x", {"X-Robots-Tag": t, "ETag": "1"}) for n, t in enumerate(tags)}
    web.publishing(project, pages, "binary")
    for _ in range(2):  # the second answer, a 304, does not repeat the tag
        with pytest.raises(DataError) as raised:
            project.upload(on_error="skip")
        assert [(q.kind, q.line) for q in raised.value.report.questions] == [
            ("noai", 1),
            ("noai", 2),
        ]
    assert project.upload(accept="noai").rows.total == 4
    web.publishing(project, {path: pages[path] for path in ("/2", "/3")}, "binary")
    assert project.upload(allow_removals=True).rows.total == 2


def test_a_body_is_published_as_the_files_own_bytes(project, web):
    text, packed = b"a,b\n1,2\n", gzip.compress(b"a,b\n1,2\n")
    cases = {
        "/a.csv": ("br", brotli.compress(text), text),
        "/b.csv": ("x-gzip", packed, text),
        "/a.csv.gz": ("gzip", packed, packed),
        "/twice.csv.gz": ("gzip", gzip.compress(packed), packed),
    }
    pages = {k: (200, {"Content-Encoding": name}, sent) for k, (name, sent, _) in cases.items()}
    web.publishing(project, pages, "binary").upload()
    assert contents(project) == [own for _, _, own in cases.values()]
