"""Any GDB benchmark, from `lica-gdb`'s own loader, with every file that a sample refers to."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gdb_format import Benchmark, hub_row

from pipeline import ConfigError, Context, DataError

# Keys whose absolute values are paths, even where they do not lead into the dataset.
_PATH_KEY_ENDINGS = ("_path", "_paths", "_path_a", "_path_b", "image", "mask", "_asset", "_dir")


def rows(ctx: Context) -> Iterator[dict[str, Any]]:
    task, root = _task(ctx), os.path.realpath(ctx.root)
    meta = task.meta
    benchmark = Benchmark(meta.id, meta.domain, meta.task_type.value, meta.name)
    for sample in _load(task, root, ctx):
        files = _Files(ctx, root)
        truth = sample["ground_truth"]
        if isinstance(truth, dict) and "source_image_paths" in truth.keys() & sample.keys():
            # template-5 leaves this copy relative to a folder that the row does not name.
            sample["ground_truth"] = truth | {"source_image_paths": sample["source_image_paths"]}
        published = files.relocate(sample, "")
        files.relocate(_files_behind_ids(sample), "layout_paths")
        yield hub_row(benchmark, published, files.found)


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
    """The loader only logs the rows that it skips, so its warnings become notices."""

    class Notices(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            ctx.notice(record.getMessage())

    logger, handler = logging.getLogger("gdb"), Notices(logging.WARNING)
    logger.addHandler(handler)
    try:
        samples = list(task.load_data(task.resolve_data_dir(root), dataset_root=root))
    except Exception as error:
        raise DataError(
            f"GDB cannot load {ctx.subset}: {type(error).__name__}: {error}. "
            "Restore its files, or choose the other benchmarks with --subset."
        ) from None
    finally:
        logger.removeHandler(handler)
    return samples


def _files_behind_ids(sample: dict[str, Any]) -> list[str]:
    """template-2 and template-3 name layouts by id, and look their files up when they run."""
    if "_layout_index" not in sample:
        return []
    from gdb.utils.template_layout_paths import resolve_layout_paths

    ids = [*sample.get("candidates", ()), *sample.get("layouts", ())]
    located = [resolve_layout_paths(i, sample["_layout_index"], sample["_data_root"]) for i in ids]
    return [paths[key] for paths in located if paths for key in ("layout_path", "image_path")]


class _Files:
    def __init__(self, ctx: Context, root: str) -> None:
        self._ctx, self._root = ctx, root
        self.found: list[str] = []

    def relocate(self, value: Any, key: str) -> Any:
        """A copy in which every local path starts from root."""
        if isinstance(value, dict):
            return {name: self.relocate(item, str(name)) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.relocate(item, key) for item in value]
        if isinstance(value, Path):  # where ids are looked up, and no asset itself
            return os.path.relpath(value, self._root)
        is_path = isinstance(value, str) and value.startswith("/") and "\n" not in value
        if is_path and (value.startswith(self._root + "/") or key.endswith(_PATH_KEY_ENDINGS)):
            return self._take(value, key)
        return value

    def _take(self, path: str, key: str) -> str:
        if found := self._ctx.find(path):
            self.found.append(found)
            return found
        relative = os.path.relpath(path, self._root)
        inside = self._ctx.files(path) if key.endswith("_dir") else []
        self.found += inside
        if not inside and not key.endswith("_dir"):
            self._ctx.problem(f"no file at {relative!r}. Restore it, or correct the path.", key)
        return relative
