"""Packing a folder as people do."""

import tarfile
import zipfile

KINDS = ["stored.zip", "deflated.zip", "plain.tar"]


def _timeless(entry):
    entry.mtime = 0
    return entry


def pack(folder, archive, top=""):
    """A name that ends in `deflated.zip` is compressed. `top` goes before each member's name."""
    files = {
        top + path.relative_to(folder).as_posix(): path
        for path in sorted(folder.rglob("*"), reverse=True)
    }
    if archive.suffix == ".tar":
        with tarfile.open(archive, "w") as tar:
            for name, path in files.items():
                tar.add(path, name, recursive=False, filter=_timeless)
        return archive
    method = zipfile.ZIP_DEFLATED if archive.name.endswith("deflated.zip") else zipfile.ZIP_STORED
    with zipfile.ZipFile(archive, "w", method) as zipped:
        for name, path in files.items():
            zipped.write(path, name)
    return archive
