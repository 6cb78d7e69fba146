"""WebDataset: tars in which the files of one sample share a name, up to its first dot."""

from __future__ import annotations

import io
import posixpath
import re
from collections.abc import Iterator
from itertools import repeat
from typing import Any

from ...errors import DataError
from ...model import limits
from ...model.assets import Asset
from ...model.fields import EACH
from ...model.findings import Fault, brief, fatal_faults
from ...model.questions import question
from ...model.schema import INTEGER_RANGES, Type
from ...model.values import Values
from ...schema.json_text import JsonDecoder
from ...storage.media import suffix_of
from ..discovery import asset_type
from .layout import BadRecord, Layout, Record

_MEMBER = re.compile(r"((?:.*/)?[^./]+)\.([^/]+)", re.DOTALL)
_NUMBERED_ENDING = re.compile(r"(^|[._-])(\d+|[\da-f]{8,})\.")
_ABOUT_THE_SHARD = re.compile(r"__[^/]*__($|/)")
# The endings whose content is the value. Any other file is an asset.
_VALUES = {
    **dict.fromkeys(("txt", "text", "transcript"), "text"),
    **dict.fromkeys(("cls", "cls2", "class", "count", "index", "inx", "id"), "integer"),
    **dict.fromkeys(("json", "jsn"), "json"),
    "npy": "array",
}
_ARRAY_KINDS = (*INTEGER_RANGES, "float16", "float32", "float64", "bool")

Sample = dict[str, list[str]]
"""The members with one key, by ending."""


def _holding_values(sample: Sample) -> dict[str, str]:
    return {end: paths[0] for end, paths in sample.items() if end.rpartition(".")[2] in _VALUES}


def _are_single_files(samples: dict[str, Sample]) -> bool:
    """Whether the dots lie inside names, as in `cat.0.jpg`, so that endings are no columns."""
    endings = {ending for sample in samples.values() for ending in sample}
    return len(endings) > 1 and all(map(_NUMBERED_ENDING.search, endings))


class WebDataset(Layout):
    expects = "uncompressed .tar files"

    def find_manifests(self) -> list[str]:
        return [path for path in self.listing if suffix_of(path) == ".tar"]

    def find_inputs(self) -> None:
        self.files = self.input_files()  # no other file matters, so root need not be listed

    def is_recognised(self) -> bool:
        """One tar that has only folders of single files is an ordinary archive."""
        tars = self.find_manifests()
        samples = self._samples(tars[0])[0] if tars else {}
        if _are_single_files(samples):
            return False
        is_flat = len({posixpath.dirname(key) for key in samples}) == 1
        are_groups = 2 * sum(len(each) > 1 for each in samples.values()) > len(samples)
        return are_groups or is_flat or (len(tars) > 1 and bool(samples))

    def _samples(self, tar: str) -> tuple[dict[str, Sample], list[str]]:
        """The samples by key, and the members that belong to none."""
        if suffix_of(tar) != ".tar":
            raise DataError(f"{tar} is not a plain tar, so it cannot be read in place. Unpack it.")
        with fatal_faults():
            paths = self.finder.members(tar)
        samples: dict[str, Sample] = {}
        strays = []
        for path in paths:
            name = path[len(tar) + 1 :]
            if (match := _MEMBER.fullmatch(name)) and not _ABOUT_THE_SHARD.match(name):
                samples.setdefault(match[1], {}).setdefault(match[2].lower(), []).append(path)
            else:
                strays.append(path)
        return samples, strays

    def records(self) -> Iterator[Record]:
        strays = []
        for split, tar in self.manifests:
            samples, others = self._samples(tar)
            strays += others
            yield from self._records_in(tar, split, samples)
        self.left_out(strays, "not named like KEY.ENDING")

    def _records_in(self, tar: str, split: str, samples: dict[str, Sample]) -> Iterator[Record]:
        if _are_single_files(samples):
            key, sample = next(iter(samples.items()))
            text = (
                f"as WebDataset, {key} is a row and {min(sample)} is a column. For a row for "
                f"each file, set `root: {tar}`, with no `manifest` or `format`."
            )
            self.findings.append(question("sample_names", text, tar))
        keys, decoder = {f"{tar}/{key}": key for key in samples}, JsonDecoder()

        def size(path: str) -> int:
            return sum(map(self.size_of, _holding_values(samples[keys[path]]).values()))

        read = self.read_each(
            lambda p: self._read(samples[keys[p]]), zip(repeat(split), keys), size
        )
        for _, path, contents in read:
            try:
                values = self._row(keys[path], samples[keys[path]], contents, decoder)
            except Fault as error:
                self.problem(error, path)
            else:
                yield Record(split, values, path, size=sum(map(len, contents.values())))

    def _read(self, sample: Sample) -> dict[str, bytes]:
        files = {ending: self.finder.file(path) for ending, path in _holding_values(sample).items()}
        if sum(file.size for file in files.values()) > limits.ROW_BYTES:
            raise Fault("row_too_large", limits.ROW_BYTES)
        return {ending: self.finder.read(file) for ending, file in files.items()}

    def _row(
        self, key: str, sample: Sample, contents: dict[str, bytes], decoder: JsonDecoder
    ) -> Values:
        values: Values = {"key": key}
        for ending, (path, *twins) in sample.items():
            if twins or ending == "key":
                raise BadRecord(f"the sample would have two columns {ending!r}. Rename {path}.")
            if ending in contents:
                values[ending] = self._value(contents[ending], ending, decoder)
                self.findings += [each.placed(path, None) for each in decoder.new_notices()]
            else:
                values[ending] = path
                if all(asset.field != (ending,) for asset in self.assets):
                    self.assets.append(Asset((ending,), asset_type([path])))
        return values

    def _value(self, data: bytes, ending: str, decoder: JsonDecoder) -> Any:
        kind = _VALUES[ending.rpartition(".")[2]]
        try:
            if kind == "array":
                return self._array(data, ending)
            text = data.decode("utf-8-sig")
            if kind == "json":
                return decoder.cell(text)
            return int(text) if kind == "integer" else text
        except ValueError:
            expected = {"array": "an array of numbers", "integer": "an integer"}.get(kind)
            complaint = f".{ending} holds {brief(data[:80])}, not {expected or 'UTF-8 text'}."
            raise BadRecord(f"{complaint} Correct it.") from None

    def _array(self, data: bytes, ending: str) -> Any:
        from numpy.lib.format import read_array

        try:
            array = read_array(io.BytesIO(data), allow_pickle=False)
        except Exception as error:  # its header is parsed as Python, which fails in many ways
            raise ValueError from error
        if array.dtype.name not in _ARRAY_KINDS:
            raise ValueError(array.dtype)
        path, type_ = (ending, *[EACH] * array.ndim), Type(array.dtype.name)
        earlier = [(known, each) for known, each in self.types.items() if known[0] == ending]
        if earlier not in ([], [(path, type_)]):
            raise BadRecord(
                f".{ending} holds {type_.kind} in {array.ndim} dimensions, and an earlier one "
                f"{earlier[0][1].kind} in {len(earlier[0][0]) - 1}. Make them agree."
            )
        self.types[path] = type_
        return array.tolist()
