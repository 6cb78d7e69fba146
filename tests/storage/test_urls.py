"""The rules about URLs, as pure functions. No address here is ever connected to."""

import pytest

from shardship.storage.responses import expected_of, retry_after, stand_in
from shardship.storage.urls import is_public, may_reach, path_for_url, without_secrets

PRIVATE = """
    127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.7 100.64.0.1 192.0.0.100
    224.0.0.1 255.255.255.255 ::1 :: fe80::1%eth0 fd00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1
    64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1::
""".split()  # noqa: SIM905
PUBLIC = ["93.184.215.14", "172.32.0.1", "2606:2800::1", "::ffff:1.2.3.4", "64:ff9b::1.2.3.4"]


def test_an_address_is_private_however_it_is_wrapped():
    assert [address for address in PRIVATE + PUBLIC if is_public(address)] == PUBLIC


@pytest.mark.parametrize(
    ("host", "addresses", "allowed", "expected"),
    [
        ("a.example", PUBLIC, [], True),
        ("a.example", [*PUBLIC, "10.0.0.1"], [], False),
        ("images.internal.", ["10.0.0.1"], ["Images.Internal"], True),
        ("images.internal", ["10.0.0.1"], ["images.internal:80"], True),
        ("images.internal", ["10.0.0.1"], ["images.internal:81"], False),
        ("x.images.internal", ["10.0.0.1"], ["images.internal"], False),
        ("a.example", ["10.0.0.1"], ["10.0.0.1"], False),
        ("fd00::1", ["fd00::1"], ["[fd00::1]:80"], True),
    ],
)
def test_a_private_host_must_be_allowed_by_its_name(host, addresses, allowed, expected):
    assert may_reach(host, 80, addresses, allowed) is expected


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("https://me:secret@A.example:8080/x/caf%C3%A9.png#secret", "a.example/x/café.png"),
        ("https://a.example/x/1.png?key=secret/a", "a.example/x/0123456789ab/1.png"),
        ("https://a.example/1.png;session=secret", "a.example/0123456789ab/1.png"),
        ("https://a.example?secret", "a.example/0123456789ab/index"),
        ("https://a.example/../%2e%2e//a%2F..%5Cb%0A", "a.example/a_.._b_"),
        ("https://a.example/" + "é" * 200 + ".png", "a.example/" + "é" * 56 + ".png"),
    ],
)
def test_a_published_path_holds_no_secret_and_is_safe_to_restore(url, path):
    assert path_for_url(url, "0123456789abcdef") == path
    assert "secret" not in without_secrets(url)


@pytest.mark.parametrize("password", ["se/cret", "se#cret", "se?cret", "se;c/r:et"])
def test_a_password_that_was_not_escaped_is_not_shown(password):
    assert without_secrets(f"https://me:{password}@a.example/1.png") == "https://a.example/1.png"


@pytest.mark.parametrize("host", ["a.example", "a.example:8080", "a.example:", "[::1]:80"])
def test_an_at_sign_in_a_path_is_no_password(host):
    url = f"https://{host}/x/1@2x.png"
    assert without_secrets(url) == without_secrets(url.replace("//", "//me:secret@")) == url


@pytest.mark.parametrize(
    ("name", "kind", "content_type", "start", "verdict"),
    [
        ("a.png", "image", "image/png", b"\n<!DOCTYPE HTML>", "an HTML page"),
        ("a.png", "image", "text/html", b"\x89PNG\r\n\x1a\n", None),
        ("a.svg", "image", "text/html", b"<svg>", None),
        ("a.pgm", "image", "text/plain", b"P2 1 1 1 0", None),
        ("a.png", "image", "application/json", b'{"error": 1}', "text"),
        ("a.png", "image", "image/png", b"", "nothing"),
        ("a.txt", "text", "text/html", b"<h1>Gone</h1>", "an HTML page"),
        ("a.txt", "text", "text/plain", b"", None),
        ("article", "text", "text/html", b"<html>", None),
        ("get", "binary", "text/html", b"<html>", "an HTML page"),
        ("a.html", "binary", "text/html", b"<html>", None),
    ],
)
def test_an_error_page_is_told_from_a_file(name, kind, content_type, start, verdict):
    assert stand_in(start, content_type, expected_of(f"http://a.example/{name}", kind)) == verdict


def test_retry_after_is_seconds_or_a_date():
    headers = ["7", "Thu, 01 Jan 1970 00:01:00 GMT", "soon", "-1", ""]
    assert [retry_after(header, 50) for header in headers] == [7, 10, None, None, None]
