"""`erase`: freeing the large files that only older releases use."""

from __future__ import annotations

from typing import Any

from ..config.options import Location
from ..dataset.erasure import Eraser, Erasure
from ..errors import ConfigError, TargetError, TransientError
from ..model.phrases import count
from ..run.opening import open_target
from ..targets.hub import HubTarget
from ..targets.hub_client import Refused
from ..targets.target import Unanswered, gave_up
from .calls import command, progress_for
from .requests import target_request

_FILES_PER_REQUEST = 1000
_MOST_RACES = 20
_OUT_OF_REACH = [
    "old cards, indexes and commit messages, which may name a row's key or class",
    "files that only a pull request's ref holds: remove the ref on the request's page",
    "the dataset viewer's copy, until it next converts the dataset",
    "work folders: run `shardship clean` on each machine that published or pulled",
    "downloads, caches and copies of the repo",
]


@command()
def erase(
    config: Location | None = None,
    *,
    keep: int,
    yes: bool = False,
    erase_tags: bool = False,
    **options: Any,  # `Keywords`, whose `keep` is another one
) -> dict[str, Any]:
    """List the files that only releases older than the newest `keep` use. `yes` erases them.

    That cannot be undone. Returns what `--json` prints.
    """
    if options.get("subset"):
        raise ConfigError("--subset: a release is erased with all its subsets. Leave it out.")
    if type(keep) is not int or keep < 1:
        raise ConfigError(f"--keep: {keep!r} is not a count of releases. Give 1 or more.")
    target = open_target(target_request(config, **options), progress_for())
    if not isinstance(target, HubTarget):
        raise ConfigError("A folder keeps no earlier release, so it has none to erase. Add --repo.")
    eraser = Eraser(target, keep, keeps_tags=not erase_tags)
    plan = _plan(target, eraser)
    _refuse_damage(target, eraser, plan, {f"branch {target.branch}"})
    was_erased, erased = plan.history.erased(plan.stored), plan.files
    if yes and plan.files:
        target.check_access()
        erased = _apply(target, eraser, plan)
    is_erased = plan.history.erased(plan.stored.keys() - erased.keys()) - was_erased
    others = plan.stored.keys() - plan.used - plan.files.keys()
    return {
        "target": target.name,
        "erased": yes and bool(erased),
        "bytes": sum(plan.stored[sha256] for sha256 in erased),
        "files": [
            {"path": path, "sha256": sha256, "size": plan.stored[sha256]}
            for sha256, path in erased.items()
        ],
        "releases": [each.id for each in plan.history.releases() if each.id in is_erased],
        "kept": list(plan.kept),
        "other_bytes": sum(plan.stored[sha256] for sha256 in others),
        "out_of_reach": _OUT_OF_REACH,
    }


def _plan(target: HubTarget, eraser: Eraser) -> Erasure:
    try:
        refs = target.refs()
    except Refused as error:
        raise TargetError(f"Cannot read {target.name}. {error}. Check the name.") from None
    if target.branch not in refs.branches:
        raise ConfigError(f"--revision: {target.name} has no branch {target.branch!r}.")
    if (stored := target.stored()) is None:
        raise TargetError(f"The Hub will not list the files of {target.name} for this token.")
    return eraser.plan(refs, stored)


def _apply(target: HubTarget, eraser: Eraser, first: Erasure) -> dict[str, str]:
    """Erase the planned files that are still unused, and return those.

    The Hub cannot erase on condition that no ref has moved. So the refs are read just before each
    request, and what is kept is checked afterwards.
    """
    plan, backoff, races = first, target.retry.backoff(), 0
    sent: set[str] = set()
    while left := [sha256 for sha256 in plan.files if sha256 in first.files]:
        batch = left[:_FILES_PER_REQUEST]
        if target.refs() != plan.refs:
            if (races := races + 1) == _MOST_RACES:
                raise TransientError(f"{target.name} keeps changing. Run it again when it rests.")
        elif sent.issuperset(batch):
            raise TransientError(
                f"{target.name} still lists {count(len(left), 'file')} that it was asked to "
                "erase. Run the same command again."
            )
        else:
            try:
                target.erase(batch)
                sent.update(batch)
            except Unanswered as error:
                if not backoff.wait(error, error.wait):
                    raise gave_up(error) from None
        plan = _plan(target, eraser)
        gone = first.files.keys() - plan.stored.keys()
        hurt = {name for name, at in plan.kept.items() if gone & {*eraser.files_at(at).values()}}
        _refuse_damage(target, eraser, plan, hurt)
    return {sha256: path for sha256, path in first.files.items() if sha256 not in plan.stored}


def _refuse_damage(target: HubTarget, eraser: Eraser, plan: Erasure, names: set[str]) -> None:
    """Stop if any of these, among what is kept, has a file that the Hub no longer stores."""
    damaged = [
        name
        for name in sorted(names)
        if not plan.stored.keys() >= set(eraser.files_at(plan.kept[name]).values())
    ]
    if not damaged:
        return
    message = f"In {target.name}, files that have been erased are used by: {', '.join(damaged)}."
    if f"branch {target.branch}" not in damaged:
        raise TargetError(f"{message} They were taken up while erase ran. Publish those again.")
    erased = plan.history.erased(plan.stored)
    whole = next((each.id for each in plan.history.releases() if each.id not in erased), "REV")
    branch = "" if target.branch == "main" else " and the same --revision"
    raise TargetError(
        f"{message} Go back to the last whole release with `shardship revert --repo "
        f"{target.name} --to {whole[:7]} --allow-removals`{branch}, then upload the data again."
    )
