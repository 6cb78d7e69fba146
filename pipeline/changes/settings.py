"""A patch's settings: those that the config gives, completed from what is published."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from msgspec.structs import replace as changed

from ..config.model import Subset
from ..config.options import Request, with_each_subset
from ..dataset.published import Published
from ..dataset.published_shard import damaged, reading
from ..errors import ConfigError, TargetError
from ..model.assets import Asset, published_names
from ..model.fields import EACH, FieldPath, field_label, named_fields, parse_field
from ..model.findings import Finding
from ..model.naming import index_owner
from ..model.phrases import nearest
from ..model.schema import ASSET_KINDS, FILE, JSON, NULL, Type
from ..model.shards import Identity
from ..storage.split_names import SPLIT_WORDS


def patched_schema(published: Published, name: str) -> Type | None:
    """The types of the subset that a patch changes. None if there is no such subset yet."""
    if not published.is_parquet(name):
        raise TargetError(
            f"The subset {name} is not Parquet, so rows cannot be added to it or changed. First "
            f"convert it with `{published.conversion()}`."
        )
    paths = published.paths(name)
    if paths and not published.schema(name):
        raise damaged(paths[0])
    return published.schema(name) if paths else None


def open_doubts(request: Request, published: Published | None) -> list[Finding]:
    """A guess's doubts about columns, less those that a release has settled."""
    doubts = list(request.column_doubts)
    if not doubts or not published:
        return doubts
    for schema in filter(None, (published.schema(each.name) for each in request.subsets)):
        types = {field_label(path): type_ for path, type_ in schema.walk()}
        # A column that is published as text would go on to show more local paths.
        doubts = [
            doubt
            for doubt in doubts
            if not (known := types.get(str(doubt.field)))
            or not (known.is_file or doubt.kind == "left_out")
        ]
    return doubts


def _with_published_splits(request: Request, published: Published) -> Request:
    """Where file names give the splits, `dev.jsonl` goes to `dev` if that is what is published."""
    if "manifest" not in request.guessed or len(request.subsets) != 1:
        return request
    [subset] = request.subsets
    splits = published.splits(subset.name)
    names = {SPLIT_WORDS[s]: s for s in splits if s in SPLIT_WORDS and SPLIT_WORDS[s] not in splits}
    if not subset.split_is_named or not names.keys() & subset.manifests.keys():
        return request
    manifests = {names.get(split, split): paths for split, paths in subset.manifests.items()}
    return with_each_subset(request, manifests=manifests)


def before_scan(request: Request, published: Published) -> Request:
    """The request, with those published settings that decide how its source is read."""
    if not any(subset.is_patch for subset in request.subsets) or request.config.each_subset:
        return _with_published_splits(request, published)
    chosen = [
        _for_scan(changed(subset, name=name), request, published) if subset.is_patch else subset
        for subset in request.subsets
        for name in _subsets_meant(subset, request, published)
    ]
    others = {k: v for k, v in request.config.subsets.items() if v not in request.subsets}
    config = changed(request.config, subsets=others | {each.name: each for each in chosen})
    if len(chosen) > 1 and isinstance(request.data, Iterator):
        request = replace(request, data=list(request.data))  # each subset reads it
    if request.data is not None and any(_finds_rows_in_folders(s, published) for s in chosen):
        config = changed(config, root_is_named=True)  # base names would match none of them
    return _with_published_splits(replace(request, config=config, subsets=chosen), published)


def _finds_rows_in_folders(subset: Subset, published: Published) -> bool:
    """Whether the patch looks for rows by files whose published paths have folders in them."""
    schema = subset.mode in ("upsert", "delete") and patched_schema(published, subset.name)
    if not schema or not (files := _key_files(subset, published, schema)):
        return False
    shard = published.paths(subset.name)[0]
    with reading(shard):
        sample = next(published.parquet(shard).iter_batches(columns=[f"{files[0]}.path"]), None)
    cells = sample.column(0).to_pylist() if sample else []
    return any(cell and "/" in (cell["path"] or "") for cell in cells)


def _key_files(subset: Subset, published: Published, schema: Type) -> list[str]:
    key = subset.key if subset.key and not subset.key_is_guessed else ()
    key = key or published.identity(subset.name).fields
    return [name for name in key if schema.fields.get(name, NULL).is_file]


def field_named(schema: Type, name: str) -> FieldPath | None:
    """The field that a name such as `metadata.language` stands for. A list stands for its items."""
    for path in named_fields([name]):
        if field := schema.at(path):
            return (*path, EACH) if field.item else path
        if schema.at(path[:1]) == JSON:
            return path
    return None


def _subsets_meant(subset: Subset, request: Request, published: Published) -> list[str]:
    """With none named, a delete goes through every subset that has its column."""
    names = list(published.configs)
    if not (subset.is_patch and subset.name_is_implied and names):
        return [subset.name]
    first = "default" if "default" in names else names[0]
    if subset.mode == "delete":
        stated = subset.key if not subset.key_is_guessed else ()
        keys = {name: published.identity(name).fields for name in [first, *names]}
        fields = [request.by] if request.by else stated or next(filter(None, keys.values()), ())
        holders = [
            name
            for name in names
            if fields
            and all(field_named(patched_schema(published, name) or NULL, f) for f in fields)
            and (request.by or keys[name] == tuple(fields) or (stated and not keys[name]))
        ]
        return holders or [first]
    if first != "default" and len(names) > 1:
        raise ConfigError(
            f"{published.target.name} has several subsets. Name one with --subset: "
            + ", ".join(names[:20])
        )
    return [first]


def _for_scan(subset: Subset, request: Request, published: Published) -> Subset:
    if not (schema := patched_schema(published, subset.name)):
        return subset
    if request.by and not field_named(schema, request.by):
        known = (field_label(path) for path, _ in schema.walk())
        raise ConfigError(
            f"--by: {subset.name} has no field {request.by!r}. {nearest(request.by, known)}"
        )
    if not subset.transform:
        subset = changed(subset, published_columns=tuple(schema.fields))
    has_file_key = _key_files(subset, published, schema)
    if "base" in request.guessed and has_file_key and subset.mode != "append":
        subset = changed(subset, base=None)  # it would turn a published path into a new one
    is_named = subset.manifests or subset.source or subset.format or subset.origin
    is_folder = not is_named and request.data is None
    if is_folder and schema.fields.get("label", NULL).names and not subset.columns:
        # So that a folder's name is a label even if this patch has only one class.
        subset = changed(subset, columns=((("label",), Type("class_label")),))
    return subset


def completed(subset: Subset, guessed: frozenset[str], published: Published) -> Subset:
    """The subset with the published key and types. They replace the `guessed` settings."""
    names, where = list(published.configs), published.target.name
    if published.is_implied and not names and any(map(index_owner, published.files)):
        raise TargetError(
            f"The card of {where} no longer lists the rows that are there, and a patch would take "
            "their place. Restore README.md or `revert`, or upload the whole source."
        )
    if not (schema := patched_schema(published, subset.name)):
        if subset.mode == "delete":
            raise ConfigError(
                f"{where} has no subset {subset.name!r} to delete from. "
                + nearest(subset.name, names)
            )
    else:
        subset = _without_guesses(subset, guessed, schema)
        subset = _with_key(subset, published.identity(subset.name), schema)
    if not subset.key and subset.mode != "append":
        raise ConfigError(
            f"--mode {subset.mode} finds rows by their key, and {subset.name} has none in {where}. "
            "Name a column with --key."
        )
    if subset.mode == "delete":
        subset = changed(subset, keep=subset.key, drop=())
    return changed(subset, unique_key=True, key_is_guessed=False) if schema else subset


def _without_guesses(subset: Subset, guessed: frozenset[str], schema: Type) -> Subset:
    """Drop the guessed settings, apart from where the files of a published asset field are."""
    if "assets" in guessed:
        assets = filter(None, (_as_published(each, schema) for each in subset.assets))
        subset = changed(subset, assets=tuple(assets))
    subset = changed(subset, columns=()) if "columns" in guessed else subset
    return changed(subset, key=()) if subset.key_is_guessed else subset


def _as_published(asset: Asset, schema: Type) -> Asset | None:
    """None if the field is not published as such files would be."""
    known = schema.at(asset.published) or NULL
    if known.kind in ASSET_KINDS:
        return changed(asset, type=known)
    is_text = asset.type.kind == "text" and known.family == "text"
    return asset if is_text or (asset.type.kind == "binary" and known == FILE) else None


def _with_key(subset: Subset, identity: Identity, schema: Type) -> Subset:
    key = identity.fields if identity.by == "key" else ()
    if identity.by == "asset" and len(parse_field(identity.fields[0])) == 1:
        key = identity.fields
    if not subset.key:
        return changed(subset, key=key)
    given = published_names(subset.assets, subset.key)
    for name in given:
        if not field_named(schema, name):
            raise ConfigError(
                f"`key`: {subset.name} has no column {name!r}. {nearest(name, schema.fields)}"
            )
    if identity.by == "key" and given != key:
        raise ConfigError(
            f"`key`: {subset.name} is published with the key {', '.join(key)}, and a patch cannot "
            "change that. Leave the key out, or upload the whole source."
        )
    return subset
