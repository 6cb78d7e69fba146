"""Two publishers share a target, and either may be killed or act in the middle of the other's run.

Every state that the target passes through is loaded with `load_dataset`. The states must be those
of the commands taking effect one at a time: once if they succeeded, and never if they were refused.
"""

import io
import json
import os
from dataclasses import dataclass
from functools import partial
from itertools import groupby, permutations

import datasets
import pyarrow.parquet as pq
import pytest
from huggingface_hub import HfApi
from huggingface_hub.errors import HfHubHTTPError
from hypothesis import HealthCheck, Phase, assume, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

import shardship
from shardship import ConfigError, DataError, TargetError
from tests.support import oracle
from tests.support.interruptions import Interrupter
from tests.support.oracle import metadata_of

VERSIONS = [
    (("a", 0), ("b", 0), ("c", 0)),
    (("a", 1), ("b", 1), ("c", 1)),
    (("top", 2), ("a", 0), ("b", 2), ("c", 0)),
    (("b", 0),),
]
FILES_PER_COMMIT = 5  # so that most releases take several commits


def rows_in(shard):
    return pq.read_metadata(io.BytesIO(shard)).num_rows


def loaded(files, hub):
    """The ids and numbers. A row's linked file, if it has one, must hold its number."""
    state = oracle.loaded(files, hub)
    for row in (row for rows in state.values() for row in rows):
        for cell in filter(None, row[2:]):
            assert cell == b"%d" % row[1] or cell == tuple(map(str.encode, parts_of(*row[:2])))
    return {name: tuple(row[:2] for row in rows) for name, rows in state.items()}


def parts_of(key, n):
    """The names of a row's many files, which are also their contents. Three rows have 255."""
    return [f"{key}-{n}-{part}" for part in range(85)]


def as_dicts(rows):
    return [{"id": key, "n": n} for key, n in rows]


@dataclass(frozen=True)
class Upload:
    subset: str
    version: int
    prune: bool = False
    pr: bool = False

    def run(self, actor):
        options = {"prune": self.prune, "pr": self.pr and bool(actor.project.repo)}
        config = actor.config(self.subset, VERSIONS[self.version])
        return shardship.upload(config, allow_removals=True, **options | actor.options)

    def effects(self, state, attempt):
        """The states that it may lead to."""
        if self.pr and attempt.actor.project.repo:
            return [state]
        after = state | {self.subset: VERSIONS[self.version]}
        shown = [each.name for each in attempt.report.subsets] if attempt.report else state
        pruned = {k: v for k, v in after.items() if k == self.subset or k not in shown}
        return [after] if not self.prune else [pruned] if attempt.report else [after, pruned]


@dataclass(frozen=True)
class Revert:
    subset: str
    back: int  # in releases

    def run(self, actor):
        config = actor.config(self.subset, VERSIONS[0])
        to, actor.reverting_to = actor.world.earlier_release(self.back)
        return shardship.revert(config, to=to, **actor.options)

    def effects(self, state, attempt):
        then = attempt.actor.reverting_to
        own = {name: rows for name, rows in then.items() if name == self.subset}
        return [state | own, then | state | own]  # the second restores a pruned subset too


@dataclass(frozen=True)
class Patch:
    mode: str
    key: str
    subset = "default"

    def run(self, actor):
        config = actor.config(self.subset, [(self.key, 9)])
        return shardship.upload(config, mode=self.mode, allow_removals=True, **actor.options)

    def effects(self, state, attempt):
        rows = dict(state.get(self.subset, ()))
        if self.mode == "append" and rows.get(self.key, 9) != 9:
            return []
        rows[self.key] = 9
        if self.mode == "delete":
            del rows[self.key]
        return [state | {self.subset: tuple(rows.items())}]


@dataclass(frozen=True)
class Erase:
    keep: int
    subset = "default"

    def run(self, actor):
        try:
            shardship.erase(keep=self.keep, yes=True, **actor.options)
        except TargetError as error:
            actor.world.was_told_of_damage |= "have been erased" in str(error)
            raise
        return shardship.Report()

    def effects(self, state, attempt):
        return [state]


@dataclass
class Attempt:
    command: object
    actor: object
    report: object = None
    is_refused: bool = False  # with neither this nor a report, it was killed

    def run(self):
        try:
            self.report = self.command.run(self.actor)
        except (TargetError, ConfigError, DataError) as error:
            expected = ["Someone else changed", "had none of", "keeps no earlier", "been erased"]
            if isinstance(self.command, Patch):
                expected = ["1 row of this patch", "1 problem", "to delete from", "no rows left"]
            assert any(words in str(error) for words in expected), error
            self.is_refused = True


class Actor:
    def __init__(self, world, name):
        self.world, self.project, self.folder = world, world.project, world.project.folder / name
        self.folder.mkdir()
        self.options = self.project.places | {"work": self.folder / "work", "workers": 1}

    def config(self, subset, rows):
        dicts = as_dicts(rows)
        text = f"name: {subset}\nmanifest: rows.json\nkey: id\nshard_size: 1\n"
        if self.world.links == "many":
            text += "assets: {'parts[]': {type: binary, embed: false}}\n"
            dicts = [row | {"parts": parts_of(*row.values())} for row in dicts]
            for name in (name for row in dicts for name in row["parts"]):
                (self.folder / name).write_text(name)
        elif self.world.links:
            text += "assets: {file: {type: binary, path: '{n}.bin', embed: false}}\n"
            for _, n in rows:
                (self.folder / f"{n}.bin").write_text(str(n))
        (self.folder / "rows.json").write_text(json.dumps(dicts))
        (self.folder / "shardship.yaml").write_text(text)
        return self.folder / "shardship.yaml"


def is_explained(states, attempts):
    """Whether these commands, in this order, lead through these states."""
    if not attempts:
        return len(states) == 1
    attempt, *rest = attempts
    if not attempt.report and is_explained(states, rest):
        return True
    effects = [] if attempt.is_refused else attempt.command.effects(states[0], attempt)
    return any(
        states[at] in effects and is_explained(states[at:], rest) for at in range(len(states[:2]))
    )


subsets = st.sampled_from(["default", "default", "default", "other"])
rarely = st.sampled_from([False, False, False, True])
uploads = st.builds(Upload, subsets, st.integers(0, len(VERSIONS) - 1), rarely, rarely)
commands = st.one_of(uploads, uploads.map(lambda u: Upload(u.subset, u.version)))
commands |= st.builds(Revert, subsets, st.sampled_from([1, 1, 2]))
patches = st.builds(
    Patch, st.sampled_from(["append", "upsert", "delete"]), st.sampled_from(["a", "b", "x", "y"])
)
commands |= patches
# Mostly around a write, since that is where the races are.
moments = st.tuples(st.just(True), st.integers(1, 6)) | st.tuples(st.booleans(), st.integers(1, 30))


class TwoActors(RuleBasedStateMachine):
    def __init__(self, project, pushed, links):
        super().__init__()
        self.links, self.loaded = links, partial(loaded, hub=project.hub)
        self.project, self.pushed, self.files = project, pushed, []
        self.us, self.rival = Actor(self, "us"), Actor(self, "rival")
        self.interrupter = Interrupter(project, lambda: self.files.append(project.published()))
        self.last, self.was_told_of_damage = Upload("default", 1), False

    # ---- watching the target

    def commits(self):
        repo = self.project.hub.state["repos"].get(self.project.repo)
        ids = [repo["refs"]["refs/heads/main"]] if repo else []
        while ids and (parent := repo["commits"][ids[0]]["parent"]):
            ids.insert(0, parent)
        return ids

    def earlier_release(self, back):
        states = [
            (commit, self.loaded(self.project.published(commit))) for commit in self.commits()
        ]
        firsts = [next(group) for _, group in groupby(states, lambda each: each[1])]
        return firsts[max(len(firsts) - 1 - back, 0)] if firsts else ("main", {})

    def play(self, command, moment=(), action=None, others=()):
        project, attempt, known = self.project, Attempt(command, self.us), len(self.commits())
        self.files[:], self.last = [project.published()], command
        with self.interrupter.watching(*moment, action=action):
            attempt.run()
        self.files += [*map(project.published, self.commits()[known:]), project.published()]
        states = [state for state, _ in groupby(map(self.loaded, self.files))]
        attempts = [attempt, *others]
        assert any(is_explained(states, order) for order in permutations(attempts)), states
        for each in attempts:
            if each.report and each.report.pull_request and isinstance(each.command, Upload):
                proposed = project.published(f"refs/pr/{each.report.pull_request.split('/')[-1]}")
                asked = [VERSIONS[a.command.version] for a in attempts if hasattr(a.command, "pr")]
                assert self.loaded(proposed)[each.command.subset] in asked
        return attempt

    def check_at_rest(self, subset):
        files = self.project.published()
        [entry] = [each for each in metadata_of(files)["configs"] if each["config_name"] == subset]
        [pattern] = [each["path"] for each in entry["data_files"]]
        shards = [path for path in files if path.startswith(pattern.partition("*")[0])]
        assert sum(rows_in(files[path]) for path in shards) == len(self.loaded(files)[subset])

    # ---- what may happen

    @initialize(start=st.sampled_from(["ours", "ours", "push_to_hub", "nothing"]))
    def begin(self, start):
        if start == "ours":
            Upload("default", 0).run(self.rival)
        elif start == "push_to_hub":
            self.project.tamper(self.pushed)

    @rule(command=commands)
    def undisturbed(self, command):
        attempt = self.play(command)
        assert attempt.report or not isinstance(command, Upload)
        # A patch that changes nothing leaves another tool's card as it finds it.
        report, is_patch = attempt.report, isinstance(command, Patch)
        if report and not report.pull_request and (report.changed or not is_patch):
            self.check_at_rest(command.subset)

    @rule(command=commands, moment=moments)
    def killed(self, command, moment):
        self.us.options["retry_for"] = 0
        self.play(command, moment, self.interrupter.kill)
        del self.us.options["retry_for"]

    @rule(command=commands, theirs=commands, moment=moments, reply_is_lost=st.booleans())
    def raced(self, command, theirs, moment, reply_is_lost):
        attempts, errors = [], []

        def act():
            attempts.append(attempt := Attempt(theirs, self.rival))
            try:
                attempt.run()
            except Exception as error:  # on the Hub this is the server's thread
                errors.append(error)

        action = (lambda: self.interrupter.lose_reply_then(act)) if reply_is_lost else act
        self.play(command, moment, action, attempts)
        if errors:
            raise errors[0]

    @rule(ahead=st.integers(1, 3), death=st.integers(3, 7), nth=st.sampled_from([1, 1, 2]))
    def resumed_while_the_rival_uploads_the_old_rows(self, ahead, death, nth):
        live = self.loaded(self.project.published()).get("default")
        theirs = Upload("default", VERSIONS.index(live) if live in VERSIONS else 0)
        command = Upload("default", (theirs.version + ahead) % len(VERSIONS))
        self.killed(command, (True, death))
        self.raced(command, theirs, (True, nth), reply_is_lost=False)

    @rule(ours=uploads, theirs=uploads, moment=moments)
    def pruned_while_the_rival_uploads_another_subset(self, ours, theirs, moment):
        ours, theirs = Upload("default", ours.version, prune=True), Upload("other", theirs.version)
        self.raced(ours, theirs, moment, reply_is_lost=False)

    @rule(ours=patches, theirs=patches, moment=moments, reply_is_lost=st.booleans())
    def patched_by_both(self, ours, theirs, moment, reply_is_lost):
        self.raced(ours, theirs, moment, reply_is_lost)

    @precondition(lambda self: self.commits())
    @rule(keep=st.integers(1, 2), theirs=commands, moment=moments, erase_is_first=st.booleans())
    def erased_while_the_other_acts(self, keep, theirs, moment, erase_is_first):
        pair, last = (Erase(keep), theirs) if erase_is_first else (theirs, Erase(keep)), self.last
        self.raced(*pair, (moment[0] and not erase_is_first, moment[1]), reply_is_lost=False)
        self.last, repo = last, self.project.hub.state["repos"][self.project.repo]
        requests = [f"refs/pr/{each['num']}" for each in repo["prs"] if each["status"] == "open"]
        for ref in ["main", *requests]:
            tree = self.project.hub.head(self.project.repo, ref)["tree"].values()
            lost = {each["sha256"] for each in tree if "lfs" in each} - repo["objects"].keys()
            assert not lost or self.was_told_of_damage
        assume(not self.was_told_of_damage)  # tests/commands/test_erase.py goes on from there

    @rule()
    def resumed(self):
        self.undisturbed(self.last)

    @rule()
    def pull_requests_merged(self):
        project = self.project
        for request in project.hub.state["repos"].get(project.repo, {}).get("prs", ()):
            before, proposed = project.published(), project.published(f"refs/pr/{request['num']}")
            try:
                HfApi().merge_pull_request(project.repo, request["num"], repo_type="dataset")
            except HfHubHTTPError:  # a conflict
                request["status"] = "closed"
            assert self.loaded(project.published()) in (self.loaded(before), self.loaded(proposed))


WORLDS = [
    *((target, None) for target in ("folder", "lfs", "folder", "lfs", "xet")),
    *((target, "one") for target in ("folder", "lfs", "xet")),
    ("lfs", "many"),
]
"""The target, and how many linked files a row has."""


@pytest.mark.parametrize("number", range(len(WORLDS)))
def test_the_target_always_holds_a_release_that_somebody_asked_for(
    new_project, monkeypatch, request, number
):
    is_long = request.config.getoption("--full-sweep")
    if number > 1 and not is_long:
        pytest.skip("only in the full sweep")
    scratch = new_project("lfs")
    datasets.Dataset.from_list(as_dicts(VERSIONS[0])).push_to_hub(scratch.repo, num_shards=3)
    pushed, (target, links) = scratch.published(), WORLDS[number]
    if links != "many":
        monkeypatch.setattr("shardship.targets.hub.HubTarget.files_per_commit", FILES_PER_COMMIT)
    examples = 100 if is_long and links != "many" else 6
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setenv("HF_XET_CLIENT_RETRY_BASE_DELAY", "10ms")
    run_state_machine_as_test(
        seed(number)(lambda: TwoActors(new_project(target), pushed, links)),
        settings=settings(
            max_examples=examples,
            stateful_step_count=6,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
