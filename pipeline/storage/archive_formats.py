"""Reading the directory of a zip or of an uncompressed tar, and a member's bytes from its place."""

from __future__ import annotations

import posixpath
import re
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from ..errors import DataError
from ..model import limits
from ..model.findings import fatal_faults
from .ranges import Fetch
from .store import LARGEST_POINTER, refuse_lfs_pointer

_ZIP_HEADER = struct.Struct("<4s22xHH")  # the signature, and the lengths of the name and extras
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800
_ZIP_HEADER_ROOM = 512  # for that, the usual extras, and a name's accents
_CHUNK = 8 << 20
_LEADS_OUTSIDE = re.compile(r"/|\.\.(/|$)|[A-Za-z]:/")
_LINK = "is a link, which shardship does not follow in an archive. Put the file itself there."
_SPECIAL = "is not a regular file. Put the file itself in the archive."


class Member(NamedTuple):
    name: str
    size: int = 0
    stored_size: int = 0
    offset: int = 0  # of its header in a zip, and of its bytes in a tar
    checksum: int | None = None  # a zip's CRC-32. A tar has none
    is_deflated: bool = False
    refusal: str = ""  # why it cannot be read, with the remedy
    is_name_doubtful: bool = False  # it is not Unicode, and nothing names its encoding


class Damaged(Exception):
    """The bytes are not what the archive's own records say."""


def read_directory(
    path: str, stream: BinaryIO, size: int, encoding: str | None
) -> Iterator[Member]:
    """The members that are not folders, in stored order, under normal names."""
    if size < LARGEST_POINTER:
        with fatal_faults():
            refuse_lfs_pointer(path, stream.read(size))
        stream.seek(0)
    try:
        is_zip = path.lower().endswith(".zip")
        for member in _zip(path, stream, size, encoding) if is_zip else _tar(stream, size):
            name = posixpath.normpath(member.name.replace("\\", "/"))
            if _LEADS_OUTSIDE.match(name):
                raise DataError(
                    f"{path} has a member named {member.name!r}, which leads outside the archive. "
                    "Make the archive again, with relative names."
                )
            yield member if name == member.name else member._replace(name=name)
    except Damaged as error:
        raise DataError(f"{path} cannot be read: {error}. Restore it, or make it again.") from None


def _zip(path: str, stream: BinaryIO, size: int, encoding: str | None) -> Iterator[Member]:
    try:
        entries = zipfile.ZipFile(stream).infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        raise Damaged(f"it is not a whole zip file ({error})") from None
    if sum(entry.compress_size for entry in entries) > size:
        raise Damaged("its members overlap, or some are in other parts of a split archive")
    for entry in entries:
        try:
            name, is_doubtful = _zip_name(entry, encoding or "utf-8"), False
        except UnicodeError as error:
            if encoding:
                raise DataError(
                    f"{path} has a name that is not {encoding}: {error}. Correct `zip_encoding`."
                ) from None
            name, is_doubtful = entry.orig_filename, True
        if not name.endswith(("/", "\\")):
            place = (entry.file_size, entry.compress_size, entry.header_offset, entry.CRC)
            yield Member(name, *place, bool(entry.compress_type), _zip_refusal(entry), is_doubtful)


def _zip_name(entry: zipfile.ZipInfo, encoding: str) -> str:
    """The member's name. macOS and Linux write UTF-8 without setting the flag that says so."""
    if entry.flag_bits & _ZIP_UTF8 or entry.orig_filename.isascii():
        return entry.filename
    stored = entry.orig_filename.encode("cp437")
    # 7-Zip and WinRAR add the name in Unicode, which `zipfile` reads only from Python 3.12.
    mark = struct.pack("<BI", 1, zlib.crc32(stored))
    if match := re.search(rb"up(..)" + re.escape(mark), entry.extra, re.DOTALL):
        size = int.from_bytes(match[1], "little") - len(mark)
        return entry.extra[match.end() :][:size].decode() or stored.decode(encoding)
    return stored.decode(encoding)


def _zip_refusal(entry: zipfile.ZipInfo) -> str:
    if stat.S_ISLNK(entry.external_attr >> 16):
        return _LINK
    if entry.flag_bits & _ZIP_ENCRYPTED:
        return "is encrypted. Make the archive again without a password."
    if entry.compress_type not in (0, zlib.DEFLATED):
        return "is compressed by another method than deflate. Unpack the archive, or zip it again."
    if entry.file_size > max(limits.EXPANDED_BYTES, limits.EXPANSION * entry.compress_size):
        return (
            f"expands to {entry.file_size:,} bytes, which is over {limits.EXPANDED_BYTES:,} and "
            f"over {limits.EXPANSION} times its stored size. If that is meant, unpack the archive."
        )
    return ""


def _tar(stream: BinaryIO, size: int) -> Iterator[Member]:
    try:
        archive = tarfile.TarFile(fileobj=stream, encoding="utf-8")
        for entry in archive:
            if entry.issym() or entry.islnk():
                yield Member(entry.name, refusal=_LINK)
            elif entry.isreg() and not entry.issparse():
                yield Member(entry.name, entry.size, entry.size, entry.offset_data)
            elif not entry.isdir():
                yield Member(entry.name, refusal=_SPECIAL)
    except (tarfile.TarError, ValueError) as error:
        raise Damaged(f"it is not a whole, uncompressed tar file ({error})") from None
    # tarfile stops without a word at a damaged header, or at the end of the first of two archives.
    stream.seek(archive.offset)
    if size - archive.offset < tarfile.BLOCKSIZE or stream.read(1 << 20).strip(b"\0"):
        raise Damaged(f"it is cut short, damaged or joined to another at byte {archive.offset:,}")


def content_offset(fetch: Fetch, size: int, member: Member) -> int:
    """Where the member's own bytes begin, in an archive of this size."""
    if member.checksum is None:
        return member.offset
    if not 0 <= member.offset <= size - _ZIP_HEADER.size:
        raise Damaged
    header_end = member.offset + _ZIP_HEADER.size
    signature, name_length, extra_length = _ZIP_HEADER.unpack(fetch(member.offset, header_end))
    start: int = header_end + name_length + extra_length
    has_its_size = member.is_deflated or member.size == member.stored_size
    if signature != b"PK\x03\x04" or not has_its_size or start + member.stored_size > size:
        raise Damaged
    return start


def read_member(fetch: Fetch, size: int, member: Member) -> Iterator[bytes | memoryview]:
    """A member in pieces. It stops at the stated size, whatever the data expands to."""
    stored, done, checksum = _stored(fetch, size, member), 0, 0
    for chunk in _inflated(stored) if member.is_deflated else stored:
        if (done := done + len(chunk)) > member.size:
            raise Damaged
        if member.checksum is not None:
            checksum = zlib.crc32(chunk, checksum)
        yield chunk
    if (done, checksum) != (member.size, member.checksum or 0):
        raise Damaged


def _stored(fetch: Fetch, size: int, member: Member) -> Iterator[memoryview]:
    """A member as the archive holds it. A small one takes one fetch, with its header."""
    room = 0 if member.checksum is None else len(member.name) + _ZIP_HEADER_ROOM
    reached = min(member.offset + room + min(member.stored_size, _CHUNK), size)
    first = memoryview(fetch(member.offset, reached) if 0 <= member.offset < reached else b"")
    start = content_offset(lambda *_: first[: _ZIP_HEADER.size], size, member)
    stop = start + member.stored_size
    yield first[start - member.offset : stop - member.offset]
    for at in range(max(start, reached), stop, _CHUNK):
        yield memoryview(fetch(at, min(at + _CHUNK, stop)))


def _inflated(stored: Iterator[memoryview]) -> Iterator[bytes]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    try:
        for piece in stored:
            yield (chunk := inflater.decompress(piece, _CHUNK))
            while len(chunk) == _CHUNK:
                yield (chunk := inflater.decompress(inflater.unconsumed_tail, _CHUNK))
            if inflater.eof:
                return
    except zlib.error:
        raise Damaged from None
