"""What this machine has, for the tests that need more than Python."""

import ctypes
import sys

import pytest

WINDOWS = sys.platform == "win32"
WINE = WINDOWS and hasattr(ctypes.windll.ntdll, "wine_get_version")
KILLED = 1 if WINDOWS else -9  # the status that `Popen.kill` leaves
HAS = {
    "windows": WINDOWS,
    "posix": not WINDOWS,  # signals, permission bits, pipes, a shell, and any name for a file
    "linux": sys.platform == "linux",  # /dev/full, and a disk that tells all names apart
    "links": not WINE,  # Wine only pretends to make them
    "rust": not WINE,  # Wine 8 cannot load hf_xet, obstore, calamine or Polars
}


def needs(*things):
    missing = [thing for thing in things if not HAS[thing]]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def require(*things):
    """As `needs`, from inside a fixture or a test."""
    if missing := [thing for thing in things if not HAS[thing]]:
        pytest.skip(f"needs {', '.join(missing)}", allow_module_level=True)
