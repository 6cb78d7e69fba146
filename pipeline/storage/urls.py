"""Rules about URLs that need no network: which may be reached, and what may be shown of them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import unquote

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
# A password with a bare `/`, `?` or `#`. It stands where a port would, and is no number.
_BROKEN_LOGIN = re.compile(r"^([^/]*//)[^/?#@:\[]*:(?!\d*[/?#])[^@]*@")
_NAT64 = ip_network("64:ff9b::/96")
# Some versions of Python call these global, but clouds keep their own services there.
_CLOUD_SERVICES = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))
_LONGEST_NAME = 60  # characters, so that any name fits in a file system's 255 bytes


def is_url(text: str) -> bool:
    return bool(_SCHEME.match(text))


def is_web_url(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


def without_secrets(url: str) -> str:
    """The URL without its password, query and `;parameter`, any of which may be a secret."""
    url = _BROKEN_LOGIN.sub(r"\1", url)
    return re.sub(r"//[^/]*@", "//", re.split(r"[?#]", url)[0]).partition(";")[0]


def has_query(url: str) -> bool:
    return bool(re.search(r"[?;]", url.partition("#")[0]))


def path_for_url(url: str, content_digest: str) -> str:
    """The host and the path. The content's digest stands in for a query, as a last folder.

    So `image?id=1` and `image?id=2` stay apart, and a URL that is signed anew keeps its path.
    """
    authority, *steps = without_secrets(url).partition("://")[2].split("/")
    names = [_file_name(unquote(step)) for step in steps if unquote(step).strip(".")] or ["index"]
    if has_query(url):
        names.insert(-1, content_digest[:12])
    return "/".join([_file_name(re.sub(r":\d*$", "", authority).lower()), *names])


def _file_name(text: str) -> str:
    name = re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|]', "_", text)
    return name if len(name.encode()) <= 4 * _LONGEST_NAME else name[-_LONGEST_NAME:]


def is_public(address: str) -> bool:
    """Whether an IP address is on the internet, and not on this machine or its own network."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        carried = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        if carried:
            return is_public(str(carried))
        if ip.is_site_local or ip.is_reserved:
            return False
    return ip.is_global and not ip.is_multicast and not any(ip in n for n in _CLOUD_SERVICES)


def may_reach(host: str, port: int, addresses: Iterable[str], allow_hosts: Iterable[str]) -> bool:
    """Whether a host that resolved to `addresses` is public, or else is allowed by its name."""
    name = host.lower().rstrip(".")
    bracketed = f"[{name}]" if ":" in name else name
    allowed = {each.lower().rstrip(".") for each in allow_hosts}
    is_allowed = not allowed.isdisjoint([name, bracketed, f"{bracketed}:{port}"])
    return is_allowed or all(map(is_public, addresses))
