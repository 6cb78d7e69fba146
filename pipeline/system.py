"""Everything that differs between Linux, macOS and Windows. No other module asks which it is."""

from __future__ import annotations

import ctypes
import errno
import io
import os
import platform
import re
import shlex
import signal
import stat
import sys
import threading
import time
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from .errors import TransientError

WINDOWS = sys.platform == "win32"
# Whether a file may open under a name that is not its own, such as one in another case.
LOOSE_NAMES = sys.platform in ("win32", "darwin")

_RESERVED_ON_WINDOWS = re.compile(
    r'[\x00-\x1f<>:"|?*]|[ .]$|^(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\.|$)', re.I
)
_JUNCTION = 0xA0000003  # IO_REPARSE_TAG_MOUNT_POINT
_SECONDS_FOR_OTHERS_TO_CLOSE = 5


def slashed(path: str) -> str:
    """A path of this machine, with the forward slashes that every system takes."""
    return path.replace(os.sep, "/")


def is_absolute(path: str) -> bool:
    """`path` has forward slashes. On Windows it may start with a drive."""
    return path[:1] == "/" or (WINDOWS and path[1:3] == ":/")


def is_writable_name(name: str) -> bool:
    """False for the names that Windows takes for devices or streams, or silently shortens."""
    return not (WINDOWS and _RESERVED_ON_WINDOWS.search(name))


def same_file_key(path: str) -> str:
    """A key that is equal for two paths which this system's usual disks take for one file."""
    if sys.platform == "darwin":
        return unicodedata.normalize("NFC", path).casefold()
    return os.path.normcase(path)


def is_link(status: os.stat_result) -> bool:
    """A junction leads elsewhere as a link does, though Python calls it a folder."""
    return stat.S_ISLNK(status.st_mode) or (
        WINDOWS and getattr(status, "st_reparse_tag", 0) == _JUNCTION
    )


def entry_is_link(entry: os.DirEntry[str]) -> bool:
    """Costs no `stat`, since Windows gives the status with the listing."""
    return is_link(entry.stat(follow_symlinks=False)) if WINDOWS else entry.is_symlink()


def cache_folder() -> Path:
    if chosen := os.environ.get("XDG_CACHE_HOME"):
        return Path(chosen, "shardship")
    return platformdirs.user_cache_path("shardship", appauthor=False, opinion=False)


def cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def sync(path: Path) -> None:
    """Flush a file's content, or a folder's names, to the disk."""
    if WINDOWS and path.is_dir():
        return  # Python cannot open a folder there, and NTFS keeps a journal of its names
    descriptor = os.open(path, _SYNC_FLAGS)
    try:
        os.fsync(descriptor)
        if sys.platform == "darwin":  # where fsync leaves the data in the drive's own cache
            import fcntl

            with suppress(OSError):  # some network file systems do not have this call
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
    finally:
        os.close(descriptor)


def replace(source: Path, destination: Path) -> None:
    """Rename in one step. Windows refuses while either file is open, as in a virus scanner."""
    deadline = time.monotonic() + _SECONDS_FOR_OTHERS_TO_CLOSE
    while True:
        try:
            return os.replace(source, destination)
        except PermissionError:
            if not WINDOWS:
                raise
            if destination.is_dir():
                raise IsADirectoryError(errno.EISDIR, "Is a directory", str(destination)) from None
            if time.monotonic() > deadline:
                raise TransientError(
                    f"{destination} is read-only, or open in another program. "
                    "Close it there, and run the same command again."
                ) from None
            time.sleep(0.05)


def delete_large_file(path: Path) -> None:
    """The name goes at once. Freeing the blocks is slow, and is left to a thread."""
    if WINDOWS:  # where an open file cannot be deleted
        return path.unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        file = path.open("rb")  # the blocks stay until this is closed
        path.unlink()
        threading.Thread(target=file.close).start()
    return None


def is_broken_pipe(error: OSError) -> bool:
    return error.errno == errno.EPIPE or (WINDOWS and error.errno == errno.EINVAL)


def is_windows_console(stream: Any) -> bool:
    """Such a stream takes Unicode only through Python's own class for it."""
    return WINDOWS and not isinstance(getattr(stream.buffer, "raw", stream.buffer), io.FileIO)


def command_line(words: Iterable[str]) -> str:
    """A command for the user to paste into this system's shell."""
    if not WINDOWS:
        return shlex.join(words)
    return " ".join(w if re.fullmatch(r"[\w\\/:.+-]+", w) else f'"{w}"' for w in words)


if sys.platform == "win32":
    import msvcrt
    from ctypes import wintypes

    STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
    READ_FLAGS = os.O_RDONLY | os.O_BINARY
    # A sync needs write access. In text mode, merely opening a file so cuts off a last Ctrl-Z.
    _SYNC_FLAGS = os.O_RDWR | os.O_BINARY

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateFileW.restype = _kernel.CreateJobObjectW.restype = wintypes.HANDLE
    _READ_ATTRIBUTES, _SHARE_ALL, _OPEN_EXISTING, _FOLDERS_TOO = 0x80, 0x7, 3, 0x02000000
    _BASIC_INFO, _EXTENDED_LIMITS, _KILL_ON_JOB_CLOSE = 0, 9, 0x2000
    _TICKS_BEFORE_1970 = 116_444_736_000_000_000

    def change_time(file: str | int, status: os.stat_result) -> int:
        """When a file last changed in any way. Here Python's `st_ctime` is when it was made."""
        if isinstance(file, int):
            handle = msvcrt.get_osfhandle(file)
        else:
            how = (_READ_ATTRIBUTES, _SHARE_ALL, None, _OPEN_EXISTING, _FOLDERS_TOO, None)
            handle = _kernel.CreateFileW(file, *how)
        info = (ctypes.c_int64 * 5)()  # FILE_BASIC_INFO, whose fourth field is ChangeTime
        _kernel.GetFileInformationByHandleEx(
            wintypes.HANDLE(handle), _BASIC_INFO, info, ctypes.sizeof(info)
        )
        if not isinstance(file, int):
            _kernel.CloseHandle(wintypes.HANDLE(handle))
        # FAT keeps no such time.
        return int(info[3] - _TICKS_BEFORE_1970) * 100 if info[3] else status.st_mtime_ns

    def read_some(descriptor: int, buffer: memoryview) -> int:
        with io.FileIO(descriptor, closefd=False) as file:
            return file.readinto(buffer) or 0

    def start_process_group() -> None:
        """Put this process and its programs in a job that ends with it, and ignores Ctrl-C."""
        _kernel.SetConsoleCtrlHandler(None, True)
        job = wintypes.HANDLE(_kernel.CreateJobObjectW(None, None))
        # The 64-bit JOBOBJECT_EXTENDED_LIMIT_INFORMATION, whose third field is LimitFlags.
        limits = (ctypes.c_int64 * 18)(0, 0, _KILL_ON_JOB_CLOSE)
        _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, ctypes.sizeof(limits))
        _kernel.AssignProcessToJobObject(job, wintypes.HANDLE(_kernel.GetCurrentProcess()))

    def end_process_group() -> None:
        """End this process, with the programs that it has started."""
        os._exit(1)

else:
    STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
    # If a link or a pipe has taken the file's place, it is neither followed nor waited for.
    READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    _SYNC_FLAGS = os.O_RDONLY

    def change_time(file: str | int, status: os.stat_result) -> int:
        return status.st_ctime_ns

    def read_some(descriptor: int, buffer: memoryview) -> int:
        return os.readv(descriptor, [buffer[: 1 << 30]])  # macOS refuses 2 GiB at once

    def start_process_group() -> None:
        os.setsid()

    def end_process_group() -> None:
        os.killpg(0, signal.SIGKILL)


def trim_heap() -> None:
    """Have glibc give back the memory that it keeps for reuse."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
