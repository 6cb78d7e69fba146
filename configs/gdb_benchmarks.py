"""Any GDB benchmark, from `lica-gdb`'s own loader, with every file that a sample refers to."""

import json
import logging
import os
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gdb_format import Benchmark, hub_row

from shardship import ConfigError, Context, DataError

# Keys whose absolute values are paths, even where they do not lead into the dataset.
_PATH_KEY_ENDINGS = ("_path", "_paths", "_path_a", "_path_b", "image", "mask", "_asset", "_dir")
# Keys that a loader can leave relative: template-5 with no `data_root`, and typography-7 and
# typography-8 when the current folder has the file.
_MAYBE_RELATIVE = (
    "source_image_paths",
    "input_image",
    "mask",
    "ground_truth_image",
    "layout_context_image",
)


def rows(ctx: Context) -> Iterator[dict[str, Any]]:
    task, root = _task(ctx), os.path.realpath(ctx.root)
    meta = task.meta
    benchmark = Benchmark(meta.id, meta.domain, meta.task_type.value, meta.name)
    images: dict[str, set[str]] = {}
    for sample in _load(task, root, ctx):
        files = _Files(ctx, root, sample["sample_id"])
        published = files.publish(_with_absolute_paths(sample, root))
        row = hub_row(benchmark, published, files.found)
        seen = images.setdefault(row["sample_id"], set())
        if row["image"] and row["image"] not in seen:
            seen.add(row["image"])
            if len(seen) == 2:
                ctx.notice(
                    f"the rows of sample {row['sample_id']!r} have different images. All are "
                    "published, but GDB's reader gives each row the first. Give them separate ids."
                )
        yield row


def rows_without_image(ctx: Context) -> Iterator[dict[str, Any]]:
    for row in rows(ctx):
        yield row | {"image": "", "assets": [*filter(None, [row["image"]]), *row["assets"]]}


def _task(ctx: Context) -> Any:
    try:
        from gdb.registry import BenchmarkRegistry
    except ImportError:
        raise ConfigError(
            "This config needs the 'gdb' extra. In shardship's checkout, run: pip install '.[gdb]'"
        ) from None
    if "://" in ctx.root:
        raise ConfigError(
            f"GDB's loader for {ctx.subset} reads only a local folder. Copy it there."
        )
    registry = BenchmarkRegistry()
    registry.discover()
    return registry.get(ctx.subset)


def _load(task: Any, root: str, ctx: Context) -> list[dict[str, Any]]:
    """A loader at most logs the rows that it skips. Here they become notices."""

    class Notices(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            ctx.notice(record.getMessage())

    logger, handler = logging.getLogger("gdb"), Notices(logging.WARNING)
    logger.addHandler(handler)
    try:
        folder = task.resolve_data_dir(root)
        samples = list(task.load_data(folder, dataset_root=root))
        listed = _manifest_rows(task, folder)
    except Exception as error:
        raise DataError(
            f"GDB cannot load {ctx.subset}: {type(error).__name__}: {error}. "
            "Restore its files, or choose the other benchmarks with --subset."
        ) from None
    finally:
        logger.removeHandler(handler)
    if len(listed) > len(samples):
        ctx.notice(
            f"GDB's loader left out {len(listed) - len(samples)} of the {len(listed)} rows of "
            f"{ctx.subset}. Look in its manifest for a missing file or a blank field."
        )
    return samples


def _manifest_rows(task: Any, folder: Path) -> Any:
    """What the loaders that skip rows without a warning start from. Empty for the others."""
    match task.meta.id:
        case "layout-1":
            if manifest := task._resolve_layout2_manifest_path(folder):
                return task._read_layout2_manifest_rows(manifest)
            return list(folder.glob("layouts/*.json"))
        case "layout-3":
            pairs = json.loads(task._resolve_pair_manifest_path(folder).read_bytes())
            return pairs["pairs"] if isinstance(pairs, dict) else pairs
        case "typography-7" | "typography-8":
            reader = getattr(task, "_delegate", task)
            stem = f"g10_text_{'element' if reader is task else 'inpaint'}_manifest"
            manifest = reader._resolve_g10_manifest_path(
                data_dir=folder,
                json_name=f"{stem}.json",
                csv_name=f"{stem}.csv",
                missing_message="",
            )
            return reader._read_g10_manifest_rows(manifest)
    return ()


def _with_absolute_paths(sample: dict[str, Any], root: str) -> dict[str, Any]:
    def absolute(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(absolute, value))
        if not isinstance(value, str) or not value or "://" in value:
            return value
        return os.path.abspath(value) if os.path.isfile(value) else os.path.join(root, value)

    paths = {key: absolute(sample[key]) for key in _MAYBE_RELATIVE if key in sample}
    if isinstance(truth := sample["ground_truth"], dict):
        # These are copies. template-5's is relative to a folder that the row does not name.
        truth = truth | {key: value for key, value in paths.items() if key in truth}
    return sample | paths | {"ground_truth": truth}


def _files_behind_ids(sample: dict[str, Any]) -> list[str]:
    """template-2 and template-3 name layouts by id, and look their files up when they run."""
    if "_layout_index" not in sample:
        return []
    from gdb.utils.template_layout_paths import resolve_layout_paths

    ids = [*sample.get("candidates", ()), *sample.get("layouts", ())]
    located = [resolve_layout_paths(i, sample["_layout_index"], sample["_data_root"]) for i in ids]
    return [paths[key] for paths in located if paths for key in ("layout_path", "image_path")]


class _Files:
    """The files of one sample."""

    def __init__(self, ctx: Context, root: str, sample_id: str) -> None:
        self._ctx, self._root, self._sample_id = ctx, root, sample_id
        self._inside = (root + "/", root + os.sep)
        self._published: dict[str, str] = {}
        self.found: list[str] = []

    def publish(self, sample: dict[str, Any]) -> dict[str, Any]:
        """A copy in which every local path starts from root."""
        published: dict[str, Any] = self._relocate(sample, "")
        if (video := sample.get("gt_video_path")) and video == sample["ground_truth"]:
            published["ground_truth"] = published["gt_video_path"]
        behind = self._relocate(_files_behind_ids(sample), "layout_paths")
        if behind:
            # Read off `<data root>/layouts/<template>/<id>.json`: it may be in `allow_roots`.
            published["_data_root"] = posixpath.normpath(f"{behind[0]}/../../..")
        return published

    def _relocate(self, value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {name: self._relocate(item, str(name)) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._relocate(item, key) for item in value]
        if isinstance(value, Path):  # where ids are looked up, and no asset itself
            return self._from_root(value)
        is_path = isinstance(value, str) and "\n" not in value and os.path.isabs(value)
        if is_path and (value.startswith(self._inside) or key.endswith(_PATH_KEY_ENDINGS)):
            if value not in self._published:
                self._published[value] = self._take(value, key)
            return self._published[value]
        return value

    def _from_root(self, path: str | Path) -> str:
        return Path(os.path.relpath(path, self._root)).as_posix()

    def _take(self, path: str, key: str) -> str:
        relative = self._from_root(path)
        if key.endswith("_dir"):
            self.found += self._ctx.files(path)
            return relative
        if path == self._root:  # what the CSV loaders make of an empty cell
            self._ctx.problem(f"sample {self._sample_id!r} has a blank path. Fill it in.", key)
            return ""
        if found := self._ctx.find(path):
            self.found.append(found)
            return found
        self._ctx.problem(f"no file at {relative!r}. Restore it, or correct the path.", key)
        return relative
