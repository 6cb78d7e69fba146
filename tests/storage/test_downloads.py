"""URLs as assets, from servers that these tests start on 127.0.0.1."""

import gzip
import logging
import os
import pickle
import shutil
import ssl
import subprocess
import time

import pytest

from shardship import DataError, TransientError
from shardship.execution.progress import SILENT
from shardship.model.assets import Asset
from shardship.model.schema import Type
from shardship.storage.finder import Finder
from tests.support.media import picture
from tests.support.systems import KILLED
from tests.support.web import LoopWeb

IMAGE = Asset(("url",), Type("image"), download=True)


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setattr("shardship.targets.retry._FIRST_WAIT", 0.001)
    with LoopWeb() as server:
        yield server


def pictures(count):
    return {f"/img/{n}.png": picture(n) for n in range(count)}


def contents(project):
    return [row["file"] and row["file"]["bytes"] for row in project.rows()]


def messages(project, **options):
    with pytest.raises(DataError) as caught:
        project.upload(**options)
    return [problem.message for problem in caught.value.report.problems]


def fetch(folder, *urls):
    finder = Finder(str(folder), allow_hosts=("127.0.0.1",), downloads=folder / "downloads")
    finder.prefetch(paths := [finder.normalise(url, "", IMAGE) for url in urls])
    return finder, list(map(finder.probe, paths))


def test_urls_are_embedded_and_with_once_a_rerun_fetches_nothing(project, web):
    web.publishing(project, pictures(3), download="once")
    project.write("local.png", picture(9))
    cells = [f"{web.url}/img/0.png", f" {web.url}/img/1.png#top", "local.png", None]
    project.write_rows({"id": n, "url": cell} for n, cell in enumerate([*cells, cells[0]]))
    project.upload()
    assert contents(project) == [picture(0), picture(1), picture(9), None, picture(0)]
    assert project.rows()[1]["file"]["path"] == "127.0.0.1/img/1.png"
    assert (project.upload().changed, len(web.log)) == (False, 2)
    web.pages["/img/0.png"] = picture(5)
    assert project.upload(fresh=True).rows.changed == 2


def test_a_long_download_says_how_far_it_is(tmp_path, web, monkeypatch):
    monkeypatch.setattr("shardship.storage.web._SECONDS_BETWEEN_REPORTS", 0)
    monkeypatch.setattr(SILENT, "say", (said := []).append)
    fetch(tmp_path, f"{web.url}/a", f"{web.url}/b")
    assert sorted(said) == ["download: 1 URL so far", "download: 2 URLs so far"]


def test_without_download_a_url_is_not_fetched(project, web):
    web.publishing(project, pictures(1), assets={"url": "image"})
    assert "set `download: true`" in messages(project)[0]
    assert web.log == []


def test_dead_links_are_problems_and_only_they_are_fetched_again(project, web):
    bad = {
        "/gone.png": (404, "answered 404 Not Found"),
        "/page.png": ((200, {}, b"<!doctype html><h1>Sorry"), "sent an HTML page"),
        "/busy.png": (503, "answered 503"),
        "/later.png": (lambda call: None, "broke off"),
        "/loop.png": ((302, {"Location": "/loop.png"}), "redirects over 10 times"),
        "/file.png": ((302, {"Location": "file:///a.png"}), "not a valid web address"),
    }
    web.publishing(
        project, pictures(8) | {path: page for path, (page, _) in bad.items()}, download="once"
    )
    for message, (path, (_, words)) in zip(messages(project), bad.items(), strict=True):
        assert message.startswith(f"{web.url}{path} could not be fetched") and words in message
    assert (web.log.count("/gone.png"), web.log.count("/busy.png")) == (1, 4)
    assert project.upload(on_error="empty").rows.total == 14
    assert project.upload(on_error="skip", allow_removals=True).rows.total == 8
    web.pages |= dict.fromkeys(bad, picture(99))
    web.log.clear()
    assert (project.upload().rows.total, sorted(web.log)) == (14, sorted(bad))


def test_a_malformed_url_is_a_problem(tmp_path):
    urls = ["http://", "http://127.0.0.1:99999/a", "http://[x]/a", "http://127.0.0.1/a\nb"]
    assert all("not a valid web address" in str(each) for each in fetch(tmp_path, *urls)[1])


def test_passing_failures_are_retried_after_the_wait_that_was_asked_for(project, web):
    def cut_short(call):
        call.reply(200, {"Content-Length": 10_000}, picture(1))

    def timed(answer):
        return lambda _: times.append(time.monotonic()) or answer

    times = []
    limited = [timed((429, {"Retry-After": 1})), timed(picture(0))]
    zipped = (200, {"Content-Encoding": "gzip"}, gzip.compress(picture(2)))
    web.publishing(project, {"/0": limited, "/1": [500, cut_short, picture(1)], "/2": zipped})
    project.upload()
    assert contents(project) == [picture(0), picture(1), picture(2)]
    assert times[1] - times[0] >= 1


def test_a_host_that_is_down_or_wants_a_long_wait_is_not_asked_for_every_url(tmp_path, web):
    web.pages["/a"] = (429, {"Retry-After": 3600})
    urls = [f"{web.url}/a?{n}" for n in range(200)]
    assert "asked for a wait of 3600 s" in str(fetch(tmp_path, *urls)[1][0])
    assert len(web.log) <= 16
    with LoopWeb() as closed:
        urls = [f"{closed.url}/{n}" for n in range(200)]
    first, *_, last = map(str, fetch(tmp_path, *urls)[1])
    assert "fetched: no connection could be made" in first and "for other URLs" in last


def test_a_host_gets_several_requests_at_once_but_a_bounded_number(tmp_path, web, monkeypatch):
    monkeypatch.setattr("shardship.model.limits.DOWNLOADS_PER_HOST", 4)
    web.pages["/a"], web.latency = picture(), 0.03
    with LoopWeb() as front:  # its redirects count against the host that they lead to
        front.pages["/a"] = (302, {"Location": f"{web.url}/a"})
        urls = [f"{each.url}/a?{n}" for n in range(12) for each in (web, front)]
        assert {file.size for file in fetch(tmp_path, *urls)[1]} == {len(picture())}
    assert 2 <= web.most_busy <= 4


def test_size_and_time_are_limited(project, web, monkeypatch):
    def endless(chunk, pause):
        def serve(call):
            call.reply(200, {"Content-Length": None})
            while True:
                call.wfile.write(chunk)
                time.sleep(pause)

        return serve

    for name, limit in {"BYTES": 100_000, "SECONDS": 0.3, "SILENCE_SECONDS": 0.25}.items():
        monkeypatch.setattr(f"shardship.model.limits.DOWNLOAD_{name}", limit)
    pages = {
        "/stated": (200, {"Content-Length": 10**12}),
        "/endless": endless(bytes(200_000), 0),
        "/expands": (200, {"Content-Encoding": "gzip"}, gzip.compress(bytes(1_000_000))),
        "/drips": endless(b"x", 0.01),
        "/silent": endless(b"", 2),
    }
    words = [*["over the limit of 100,000 bytes"] * 3, "took over the limit", "was silent"]
    found = messages(web.publishing(project, pages, "binary"), retry_for=0)
    assert all(each in message for each, message in zip(words, found, strict=True)), found
    assert not list(project.work.rglob("downloads/*/*"))


def test_a_private_address_is_refused_after_resolving_and_after_a_redirect(project, web):
    web.publishing(project, pictures(1), allow_hosts=[])
    hosts = ["127.0.0.1", "localhost"]
    project.write_rows({"url": f"http://{host}:{web.port}/img/0.png"} for host in hosts)
    for host, message in zip(hosts, messages(project), strict=True):
        assert f"{host} has a private address" in message and "`allow_hosts`" in message
    with LoopWeb() as front:
        pages = {f"/{h}": (302, {"Location": f"http://{h}:{web.port}/img/0.png"}) for h in hosts}
        front.publishing(project, pages, allow_hosts=[f"127.0.0.1:{front.port}"])
        assert ["has a private address" in each for each in messages(project)] == [True, True]
    assert (len(front.log), web.log) == (2, [])


@pytest.mark.parametrize("variable", ["http_proxy", "ALL_PROXY"])
def test_a_proxy_is_used_and_the_rule_still_holds(tmp_path, web, monkeypatch, variable):
    with LoopWeb() as proxy:
        proxy.pages[f"{web.url}/a"] = picture()
        for name in ("no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv(variable, proxy.url)
        file, refused = fetch(tmp_path, f"{web.url}/a", f"http://localhost:{web.port}/a")[1]
    assert (file.size, proxy.log, web.log) == (len(picture()), [f"{web.url}/a"], [])
    assert "private address" in str(refused)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_a_certificate_is_checked(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -days 1".split()  # noqa: SIM905
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
    with LoopWeb(tls=tls) as web:
        web.pages["/a"] = picture()
        assert "certificate is not trusted" in str(fetch(tmp_path, f"{web.url}/a")[1][0])
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert fetch(tmp_path, f"{web.url}/a")[1][0].size == len(picture())


def test_no_token_is_sent_and_no_query_is_shown_or_published(on_lfs, web, caplog):
    caplog.set_level(logging.INFO)
    pages = {"/a.png?key=s3cret1": picture(1), "/a.png?key=s3cret2": picture(2)}
    bad = {"/b.png?key=s3cret": 403, "/cut.png?key=s3cret": picture()[:-20]}
    web.publishing(on_lfs, pages | bad, key="url", on_error="skip")
    result = on_lfs.cli("diff", "--json", "--html", page := on_lfs.folder / "diff.html")
    assert len(on_lfs.upload().problems) == 2
    assert contents(on_lfs) == list(pages.values())
    assert len({row["file"]["path"] for row in on_lfs.rows()}) == 2
    shown = [result.stdout, result.stderr, page.read_text("utf-8"), caplog.text, on_lfs.rows()]
    shown += [on_lfs.published(), next(on_lfs.work.rglob("problems.jsonl")).read_text()]
    assert "b.png" in result.stdout and "s3cret" not in str(shown)
    assert os.environ["HF_TOKEN"] not in str(web.headers)
    assert "Authorization" not in str(web.headers)


def test_a_password_goes_to_its_own_server_only(tmp_path, web):
    web.pages["/b"] = picture()
    with LoopWeb() as front:
        front.pages["/a"] = (302, {"Location": f"{web.url}/b", "Set-Cookie": "a=b"})
        [file] = fetch(tmp_path, front.url.replace("//", "//me:pw@") + "/a")[1]
    assert (file.path, front.headers[0]["Authorization"]) == ("127.0.0.1/a", "Basic bWU6cHc=")
    assert not {"Authorization", "Cookie"} & web.headers[0].keys()


def test_a_killed_run_fetches_only_what_is_missing(project, web):
    def kill(_):
        while len(list(project.work.rglob("downloads/*/[!.]*"))) < 29:
            time.sleep(0.02)
        process.kill()
        process.wait()

    web.publishing(project, (pages := pictures(30)) | {"/img/20.png": [kill, picture(20)]})
    process = subprocess.Popen(project.command("upload"), stderr=subprocess.DEVNULL)
    assert process.wait(60) == KILLED
    web.log.clear()
    project.upload()
    assert (web.log, contents(project)) == (["/img/20.png"], list(pages.values()))


@pytest.mark.parametrize(
    "spoil", [lambda old: old[:99], lambda old: old[:90] + bytes(9) + old[99:]]
)
def test_a_damaged_copy_is_fetched_again(project, web, spoil):
    web.publishing(project, pictures(1)).upload(until="resolve")
    [copy] = project.work.rglob("downloads/*/*")
    copy.write_bytes(spoil(copy.read_bytes()))
    project.upload()
    assert (contents(project), len(web.log)) == ([picture(0)], 2)


def test_a_worker_with_no_work_folder_fetches_for_itself(tmp_path, web):
    web.pages["/a"] = [picture(1), picture(1), picture(2)]
    finder, [file] = fetch(tmp_path, f"{web.url}/a")
    shutil.rmtree(tmp_path / "downloads")
    worker = pickle.loads(pickle.dumps(finder))
    assert worker.read(file) == picture(1)
    with pytest.raises(TransientError, match="gave other bytes"):
        worker.read(file)
