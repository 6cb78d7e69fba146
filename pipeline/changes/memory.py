"""What a dataset remembers, and how that fills in what a later run does not state."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ..config.document import Section
from ..config.expect import Expect, parse_expect
from ..config.model import Subset
from ..config.options import Request
from ..config.subset import read_subset
from ..dataset.index import Remembered
from ..dataset.published import Published
from ..model.fields import field_label, overlap
from ..model.findings import Finding
from ..model.questions import question
from ..model.schema import ASSET_KINDS, MEDIA_KINDS, NULL, Type

_EMPTY = {"key": "[]", "assets": "{}", "columns": "{}", "expect": "{}"}
_OF_THIS_SOURCE = ("path", "embed")  # a template may hold a secret, and the shards show the other


def _stated(subset: Subset, request: Request) -> dict[str, Any]:
    return {key: value for key, value in subset.stated.items() if key not in request.guessed}


def recalled(subset: Subset, request: Request, published: Published) -> Subset:
    """The subset, with what the dataset remembers in place of what was guessed or left out."""
    schema, stated = published.schema(subset.name), _stated(subset, request)
    if not schema:
        return subset
    stored = published.remembered(subset.name).settings
    settings = {k: v for k, v in stored.items() if k not in stated or _adds(subset, k, stated[k])}
    known = read_subset(subset.name, [Section(None, settings, trail="the remembered ")])
    subset = replace(subset, recalled=tuple(key for key in _EMPTY if key in settings))
    if "expect" in settings:
        subset = replace(subset, expect=known.expect)
    identity = published.identity(subset.name)
    if "key" not in stated and identity.by == "key" and not subset.is_patch:
        is_unique = stated.get("unique_key", known.unique_key)
        subset = replace(subset, key=identity.fields, key_is_guessed=False, unique_key=is_unique)
        subset = replace(subset, recalled=("key", *subset.recalled))
    columns = [(path, type_) for path, type_ in known.columns if _still_is(schema.at(path), type_)]
    subset = replace(subset, recalled_columns=tuple(columns))
    if "assets" not in stated:
        return _with_assets(subset, known, schema)
    own = [asset.published for asset in subset.assets]
    assets = _with_assets(subset, known, schema).recalled_assets if "assets" in settings else ()
    others = (a for a in assets if not any(overlap(a.published, path) for path in own))
    return replace(subset, recalled_assets=tuple(others))


def _adds(subset: Subset, key: str, value: Any) -> bool:
    """Whether a stated setting joins the remembered one, rather than taking its place."""
    return subset.is_patch and bool(value) and key in ("assets", "columns")


def remembered_rules(remembered: Remembered) -> Expect:
    return parse_expect(
        Section(None, remembered.settings.get("expect", {}), "the remembered expect.")
    )


def _still_is(published: Type | None, declared: Type) -> bool:
    """Whether a declared type is still the published one, which an edit may have changed."""
    if not published or published.kind != declared.kind:
        return False
    if declared.item:
        return _still_is(published.item, declared.item)
    return published.names == declared.names or not declared.names


def _with_assets(subset: Subset, known: Subset, schema: Type) -> Subset:
    """A patch names fields as they are published, and knows their kinds from the schema."""
    assets = [asset for asset in known.assets if schema.at(asset.published)]
    if subset.is_patch:
        assets = [replace(asset, field=asset.published, rename=None) for asset in assets]
    else:
        plain = {
            field_label(path): leaf.kind
            for path, leaf in schema.leaves()
            if leaf.kind in MEDIA_KINDS and not any(path == asset.published for asset in assets)
        }
        of_schema = read_subset(subset.name, [Section(None, {"assets": plain})]).assets
        assets += [replace(asset, type=schema.at(asset.field) or NULL) for asset in of_schema]
    # A guess still says where this source's files are, but no longer what they are.
    guessed = {asset.field: asset for asset in subset.assets}
    found = [replace(a, template=guessed[a.field].template) for a in assets if a.field in guessed]
    others = [g for g in subset.assets if not any(overlap(g.field, a.field) for a in assets)]
    return replace(subset, assets=(*found, *others), recalled_assets=tuple(assets))


def kept_settings(published: Published, name: str) -> dict[str, Any]:
    """The settings under which a subset's rows are told apart and cut as they are now."""
    identity, settings = published.identity(name), dict[str, Any]()
    if identity.by == "key":
        settings["key"] = list(identity.fields)
    if size := published.shard_size(name):
        settings["shard_size"] = size
    return settings


def how_to_lift(subset: Subset, keys: tuple[str, ...]) -> str:
    """A sentence on those of these settings that were remembered, or nothing."""
    own = [key for key in keys if key in subset.recalled]
    if not own:
        return ""
    names, empty = " and ".join(f"`{key}`" for key in own), [f"`{k}: {_EMPTY[k]}`" for k in own]
    return (
        f"{subset.name} remembers its {names} from an earlier release. To lift that, state "
        f"{' or '.join(empty)} in a config."
    )


def to_remember(subset: Subset, request: Request, published: Published | None) -> Remembered:
    """What the dataset remembers after this run. A patch adds to its assets and its columns."""
    old = published.remembered(subset.name) if published else Remembered()
    if subset.mode == "delete":
        return old
    stated, settings = _stated(subset, request), dict(old.settings)
    for key, own in _storable(stated).items():
        is_added = _adds(subset, key, stated[key])
        settings[key] = settings.get(key, {}) | own if is_added else own
    if not subset.is_patch and "key" in stated:
        settings["unique_key"] = None if subset.unique_key else False
    settings = {key: value for key, value in sorted(settings.items()) if value not in (None, {})}
    safeguards = {*_in_force(stated), *_gone_round(subset, request, old)}
    had_key = published and published.identity(subset.name).by == "key"
    named_by = old.named_by if subset.is_patch else ""
    return replace(
        old,
        settings=settings,
        safeguards=tuple(sorted(safeguards)),
        inherited=tuple(sorted(safeguards.intersection(old.inherited) - {*_in_force(stated)})),
        named_by=subset.name_column or named_by,
        key_is_guessed="key" not in stated
        and (old.key_is_guessed if had_key else subset.key_is_guessed),
    )


def inherited(
    own: Remembered, subset: Subset, request: Request, of_origin: tuple[str, ...]
) -> Remembered:
    """A copy remembers its origin's safeguards too, and which it has from there alone."""
    only_theirs = set(of_origin).difference(_in_force(_stated(subset, request)))
    safeguards = tuple(sorted({*own.safeguards, *of_origin}))
    return replace(own, safeguards=safeguards, inherited=tuple(sorted(only_theirs)))


def _storable(stated: dict[str, Any]) -> dict[str, dict[str, Any]]:
    storable: dict[str, dict[str, Any]] = {
        key: dict(stated[key] or {}) for key in ("columns", "expect") if key in stated
    }
    storable.get("expect", {}).pop("forbid", None)
    if "assets" in stated:
        assets = {field: _storable_asset(each) for field, each in (stated["assets"] or {}).items()}
        # The published features say as much of plain media.
        storable["assets"] = {k: v for k, v in assets.items() if v not in MEDIA_KINDS}
    return storable


def _storable_asset(asset: str | dict[str, Any]) -> str | dict[str, Any]:
    if isinstance(asset, str):
        return asset
    kept = {key: value for key, value in asset.items() if key not in _OF_THIS_SOURCE}
    return str(kept["type"]) if list(kept) == ["type"] and kept["type"] in ASSET_KINDS else kept


def _in_force(stated: dict[str, Any]) -> list[str]:
    """The safeguards whose text may itself be the secret, so that only their names are stored."""
    settings = stated | {"forbid": (stated.get("expect") or {}).get("forbid")}
    return [name for name in ("forbid", "drop", "keep", "transform") if settings.get(name)]


def _gone_round(subset: Subset, request: Request, old: Remembered) -> list[str]:
    """The remembered safeguards that this run neither has nor lifts."""
    stated = _stated(subset, request)
    own = {*_in_force(stated), *(key for key in ("drop", "keep", "transform") if key in stated)}
    if own & {"drop", "keep"} or (request.has_config and not subset.is_patch):
        own |= {"drop", "keep"}
    if request.has_config and not subset.is_patch:
        own.add("transform")
    if "expect" in stated and (request.has_config or not stated["expect"]):
        own.add("forbid")
    if request.origin and subset.origin:  # its rows have been through the origin's own
        own |= {*old.inherited} & {*request.origin.remembered(subset.origin).safeguards}
    return [name for name in old.safeguards if name not in own]


def safeguard_questions(
    subset: Subset, request: Request, published: Published, schema: Type | None
) -> list[Finding]:
    """`schema` is what the run would publish, or None if it may bring any column."""
    old = published.schema(subset.name) or NULL
    names = _gone_round(subset, request, published.remembered(subset.name))
    has_new_fields = not schema or any(not old.at(path) for path, _ in schema.leaves())
    if request.has_config or subset.mode == "edit":
        names = [name for name in names if name == "forbid"]
    elif not has_new_fields:  # then it holds nothing that `drop` or `keep` took out
        names = [name for name in names if name not in ("drop", "keep")]
    if not names or subset.mode == "delete":
        return []
    listed = " and ".join(f"`{name}`" for name in names)
    text = (
        f"{subset.name} was published with {listed}, which the dataset cannot store and this run "
        "would go round. Run the config that has that setting, with --manifest for another file."
    )
    if "forbid" in names:
        text += " To lift `forbid` for good, state `expect: {}` in a config."
    return [question("safeguards", text)]


def split_questions(subset: Subset, request: Request, published: Published) -> list[Finding]:
    """Without the config's rule, all the rows would go to `train`, and some stay in `test` too."""
    is_told = subset.split_is_named or subset.derives_splits or isinstance(request.data, Mapping)
    if is_told or subset.is_patch or request.has_config or request.prune:
        return []
    splits = published.indexed_splits(subset.name).items()
    if not (others := [name for name, split in splits if split.derived and name != subset.split]):
        return []
    text = (
        f"{subset.name} was published with a rule that chose each row's split. This run has none, "
        f"so any rows of {others[0]} that it holds would be in {subset.split} too. Run the config "
        f"that has the rule. If the source holds only {subset.split}, give --split {subset.split}."
    )
    return [question("safeguards", text)]
