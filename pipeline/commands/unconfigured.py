"""Data that has no config, which is read as `init` would configure it."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..config.load import CONFIG_NAME, locate
from ..config.options import Keywords, Request, as_names, make_data_request, with_each_subset
from ..errors import ConfigError
from ..guess.folder import guess
from ..guess.guesses import Given, Guesses
from ..model.assets import File
from ..model.fields import parse_field
from ..model.findings import Fault, Finding, notice
from ..model.questions import question
from ..model.values import digest
from ..readers.manifest import manifest_suffix
from ..run.opening import open_finder
from ..scan.discovery import sampled_videos
from ..scan.patterns import named_manifests
from ..storage.archives import is_inside_archive
from ..storage.media import media_kind
from ..storage.split_names import split_mentioned, splits_in_names
from ..storage.store import is_settled
from ..storage.urls import is_url
from ..work import checkpoints

# With one of these, the caller has said how the data is to be read.
_INSTEAD_OF_GUESSING = ("format", "source", "subsets")
_ABOUT_THE_README = (
    "README.md and its pictures are not data. `shardship init` writes a config that publishes them."
)


def guessed_request(place: str, options: Keywords) -> Request:
    """`place` is the absolute path, or the URL, of a file, a folder or an archive."""
    place_settings = _place_settings(place, options)
    # Until the data has been looked at, it is not known whether --subset names one or chooses some.
    unnamed = options.copy()
    unnamed.pop("subset", None)
    request = make_data_request(Path(place), place_settings, **unnamed)
    finder = open_finder(request)
    if "manifest" not in place_settings or not os.path.isfile(place):
        _refuse_inner_config(finder.root, list(finder.store.names("")))
    if any(options.get(key) for key in _INSTEAD_OF_GUESSING):
        return make_data_request(Path(place), place_settings, **options)
    subset = request.config.each_subset or request.subsets[0]
    try:
        named = named_manifests(subset, finder, every_subset=True)
        paths = [finder.file(path).path for each in named.values() for path in each]
    except Fault as fault:
        raise ConfigError(f"The manifest, in {finder.root}: {fault}") from None
    names = (str(options["name"]),) if options.get("name") else as_names(options.get("subset"))
    names_files = bool(subset.assets or subset.transform)
    given = Given(finder, tuple(names), not subset.key, subset.csv, subset.json, names_files)
    guesses = _guess_once(request, given, paths)
    doubts = [_pointing_to_init(d) for d in guesses.doubts if not _is_settled(d, options, paths)]
    # Only a config publishes more than rows, since that may replace what is there.
    card, shown = guesses.settings.pop("card", None), guesses.settings.pop("files", [])
    if (card or shown) and subset.mode == "replace":
        doubts.append(notice(_ABOUT_THE_README))
    if "split" not in guesses.settings and guesses.settings.get("format") in (None, "lines"):
        doubts += _remarks_on_name(place_settings, options)
    settings = _overlaid(guesses.settings, place_settings, options)
    request = make_data_request(Path(place), settings, **options)
    request = with_each_subset(request, key_is_guessed="key" in settings, listed_files=tuple(shown))
    guessed = frozenset(key for key in guesses.settings if not options.get(key))
    if options.get("split"):
        guessed -= {"manifest"}
    elif _split_in_name(place_settings, options):
        guessed |= {"manifest"}  # as far as its split goes
    return replace(
        request,
        doubts=tuple(each for each in doubts if not each.field),
        column_doubts=tuple(each for each in doubts if each.field),
        guessed=guessed,
    )


def _is_settled(doubt: Finding, options: Keywords, manifests: list[str]) -> bool:
    """Whether the options leave no room for this doubt."""
    if manifests and options.get("mode") in ("upsert", "delete"):
        return True  # what is published says how the columns of a file of changes are read
    if not doubt.field:
        return False
    column, kept = str(parse_field(doubt.field)[0]), as_names(options.get("keep"))
    stated = [*(options.get("assets") or ()), *(options.get("columns") or ())]
    if {doubt.field, column} & {*stated, *as_names(options.get("drop"))}:
        return True
    return bool(options.get("transform") or (kept and column not in kept))


def _pointing_to_init(doubt: Finding) -> Finding:
    if not doubt.is_question:
        return doubt
    text = f"{doubt.facts[0]} `shardship init` writes a config to edit."
    return question(doubt.kind, text, field=doubt.field)


def _guess_once(request: Request, given: Given, paths: list[str]) -> Guesses:
    """Finding a key reads every row, so the guesses are kept while the data stays the same."""
    finder = given.finder
    listing = paths or finder.walk("")
    if not paths:
        _refuse_inner_config(finder.root, listing)
    # Of media only the names count, except that a video may turn out to hold only sound.
    finder.prefetch(readable := [path for path in listing if not media_kind(path)])
    files = [file for file in map(finder.probe, readable) if isinstance(file, File)]
    files += sampled_videos(finder, listing)
    inputs = digest(finder.roots, listing, files, given[1:])
    if not request.fresh and (known := checkpoints.load(request.work.guesses, inputs, Guesses)):
        return known
    is_still = all(map(is_settled, files))
    guesses = guess(given, paths)
    # A doubt about named manifests may be about missing files, which `inputs` does not show.
    if is_still and not (paths and guesses.doubts):
        # The run itself reports a work folder that it cannot use.
        with suppress(OSError), checkpoints.writing(request.work.guesses, inputs) as writer:
            writer.seal(guesses)
    return guesses


def _place_settings(place: str, options: Keywords) -> dict[str, Any]:
    """The `root`, and the `manifest` if `place` is one."""
    if not (is_url(place) or os.path.exists(place) or is_inside_archive(place)):
        raise ConfigError(f"There is no file or folder {place}. Check its name.")
    folder, name = place.rsplit("/", 1) if is_url(place) else os.path.split(place)
    # Guessing tells whether a tar is a manifest or a packed folder, unless an option has.
    is_opened = options.get("manifest") or options.get("format") not in (None, "webdataset")
    is_manifest = manifest_suffix(name) or (name.lower().endswith(".tar") and not is_opened)
    if os.path.isdir(place) or not is_manifest:
        if options.get("root"):
            raise ConfigError(f"{place} has no config, and so is the root itself. Remove --root.")
        return {"root": place}
    if options.get("manifest"):
        raise ConfigError(f"{place} is the manifest. Remove --manifest, or give the folder.")
    if not (root := options.get("root")):
        return {"root": folder, "manifest": name}
    if Path(place).is_relative_to(locate(os.fspath(root), Path.cwd())):
        return {"manifest": place}
    return {"manifest": place, "allow_roots": folder, "base": "."}


def _split_in_name(place: dict[str, Any], options: Keywords) -> str | None:
    """A file of changes may be named for anything, so there it must be the split's name alone."""
    name = os.path.basename(place.get("manifest", ""))
    is_vague = options.get("mode") in ("upsert", "delete") and not name.partition(".")[0].isalpha()
    return None if is_vague or options.get("split") else splits_in_names([name])[name]


def _remarks_on_name(place: dict[str, Any], options: Keywords) -> list[Finding]:
    """Says which split a file's rows go to, if its name may lead one to expect another."""
    name, mode = os.path.basename(place.get("manifest", "")), options.get("mode") or "replace"
    if _split_in_name(place, options):
        text = f"{name} names its split. For another, give --split."
        return [] if mode == "replace" else [notice(text)]
    mentioned = None if options.get("split") else split_mentioned(name)
    if mentioned in (None, "train") or mode not in ("replace", "append"):
        return []
    return [notice(f"{name} is not named after a split. If it is one, give --split {mentioned}.")]


def _overlaid(guessed: dict[str, Any], place: dict[str, Any], options: Keywords) -> dict[str, Any]:
    """The guesses, less those that the place or the options overrule."""
    if "root" in guessed and (options.get("root") or options.get("manifest")):
        guessed = {}  # a tar that is named as a manifest is one
    elif "root" in guessed:  # an archive, which was given or is all that the folder holds
        place = {"root": f"{place['root']}/{guessed['root']}"}
    settings = guessed | place
    if options.get("assets"):  # which may name a column that was guessed to be text
        settings.pop("columns", None)
    manifest, split = settings.get("manifest"), options.get("split")
    if (named := _split_in_name(place, options)) and "split" not in settings:
        settings["manifest"] = {named: manifest}
    if split and isinstance(manifest, dict) and (isinstance(split, dict) or len(manifest) == 1):
        # The caller's word on the splits takes the place of the files' names.
        listed = ([each] if isinstance(each, str) else each for each in manifest.values())
        settings["manifest"] = [pattern for each in listed for pattern in each]
    key, kept = settings.get("key"), as_names(options.get("keep"))
    is_dropped = key in as_names(options.get("drop")) or (kept and key not in kept)
    if is_dropped or options.get("transform"):  # which may give other columns
        settings.pop("key", None)
    return settings


def _refuse_inner_config(root: str, listing: list[str]) -> None:
    """Stop at a config inside the data, as in an archive, a bucket or a subfolder."""
    for path in listing:
        if path.rpartition("/")[2] == CONFIG_NAME:
            raise ConfigError(
                f"{root} holds the config {path}, which may leave out some of the data. Give that "
                "config. If it is in an archive or a bucket, give a copy of it, and name the data "
                "with --root."
            )
