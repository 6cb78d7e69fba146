"""A bucket as root and a Dask cluster as the pool: the same config, the same bytes."""

import os
import re
import subprocess
import sys
import uuid
from contextlib import contextmanager

import cloudpickle
import pytest
from distributed import Client, LocalCluster

import shardship
from shardship import ConfigError, DataError, TargetError, TransientError
from shardship.build import stage
from shardship.execution.cluster import _ClusterExecutor
from shardship.storage.finder import Finder
from tests.support.archives import pack
from tests.support.links import LINKED, followed
from tests.support.media import picture
from tests.support.s3 import in_bucket
from tests.support.systems import KILLED
from tests.support.web import LoopWeb

HOOK = """
from helper import measure

def to_row(row, ctx):
    return row | {"size": measure(ctx.read(ctx.find("absent.png", row["image"])))}
"""


@pytest.fixture(scope="module")
def cluster(s3):
    settings = {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", protocol="tcp://", **settings
        ) as local,
        Client(local, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def on_workers(client, change, undo):
    client.wait_for_workers(2)
    client.run(change)
    try:
        yield
    finally:
        client.run(undo)


def use_xet(client, enabled):
    def switch():
        import huggingface_hub.constants

        huggingface_hub.constants.HF_HUB_DISABLE_XET = not enabled

    client.run(switch)


def test_a_folder_a_bucket_and_a_cluster_publish_the_same_bytes(anywhere, s3, cluster, hub, opened):
    use_xet(cluster, xet := os.environ["HF_HUB_DISABLE_XET"] == "0")
    anywhere.gallery(20, transform="hooks.py:to_row")
    (anywhere.folder / "hooks.py").write_text(HOOK)
    (anywhere.folder / "helper.py").write_text("measure = len")
    anywhere.upload(scheduler=cluster.scheduler.address)
    assert (opened, bool(hub.stats["xet_bytes"])) == ([], xet)
    use_xet(cluster, False)
    assert anywhere.is_as_from_scratch()
    expected = anywhere.shards()
    for options in ({}, {"scheduler": cluster.scheduler.address}):
        anywhere.tamper(dict.fromkeys(anywhere.published()))
        assert in_bucket(s3, anywhere).upload(fresh=True, **options).shards.built == len(expected)
        assert anywhere.shards() == expected


@pytest.mark.parametrize("kind", ["deflated.zip", "plain.tar"])
def test_a_cluster_reads_an_archive_in_a_folder_or_a_bucket(project, s3, cluster, kind):
    rows = project.embedded(project.gallery(6))
    (packed := project.folder / "packed").mkdir()
    archive = pack(project.root, packed / kind)
    for root in (archive, f"{s3.copy_in(packed, f'b{uuid.uuid4().hex}', 'in')}/{kind}"):
        project.tamper(dict.fromkeys(project.published()))
        project.upload(root=root, scheduler=cluster.scheduler.address, fresh=True)
        assert project.rows() == rows


def test_a_cluster_edits_a_published_dataset(on_lfs, cluster):
    rows = on_lfs.embedded(on_lfs.gallery(6))
    on_lfs.upload()
    use_xet(cluster, False)
    options = {"scheduler": cluster.scheduler.address, "rename": {"note": "text"}}
    shardship.edit(transform=lambda row, ctx: {"pid": os.getpid()}, **options, **on_lfs.places)
    edited = on_lfs.rows()
    assert [(row["text"], row["image"]) for row in edited] == [
        (r["note"], r["image"]) for r in rows
    ]
    assert {row["pid"] for row in edited} <= {*cluster.run(os.getpid).values()}


def test_a_cluster_embeds_urls(project, cluster):
    with LoopWeb() as web:
        web.publishing(project, pages := {f"/{n}": picture(n) for n in range(6)}, shard_size="2kB")
        project.upload(scheduler=cluster.scheduler.address)
    assert [row["file"]["bytes"] for row in project.rows()] == list(pages.values())
    assert len(web.log) == 6  # these workers share the work folder's disk


def test_an_unchanged_bucket_costs_a_request_for_each_1000_objects(project, s3):
    names = [f"d{n % 700}/{n}" for n in range(1100)]
    for name in names:
        project.write(name, name)
    project.write_rows({"text": name} for name in names)
    in_bucket(s3, project.amend(assets={"text": "text"})).upload()
    assert len(s3.log) == 1100 + 1 + 2
    s3.log.clear()
    assert not project.upload().changed
    assert s3.log == [("GET", f"/{project.bucket}")] * 2


def test_a_listing_jumps_over_an_unrelated_tree(project, s3, monkeypatch):
    monkeypatch.setattr("shardship.storage.bucket._PAGE", 5)
    for name in ["a", *(f"m/{n}" for n in range(100)), "z/1", "z/2"]:
        project.write(name, "x")
    finder = Finder(in_bucket(s3, project).options["root"])
    finder.prefetch(paths := ["z/2", "a", "z/1", "z/3", "b"])
    assert [bool(finder.probe(path)) for path in paths] == [True, True, True, False, False]
    assert len(s3.log) <= 6


def test_a_bucket_needs_no_manifest_and_names_near_misses(project, s3):
    for number, path in enumerate(["train/cat/a b.png", "train/cat-2/é.png", "train/dog/1.png"]):
        project.write(path, picture(number))
    project.configure().upload()
    assert not in_bucket(s3, project).upload(fresh=True).changed
    project.write_rows([{"image": "train/Dog/1.png"}, {"image": "../secret"}], "lists/1.jsonl")
    project.configure(manifest="lists/*.jsonl", base=".", assets={"image": "image"})
    with pytest.raises(DataError) as caught:
        in_bucket(s3, project).upload()
    near, outside = caught.value.report.problems
    assert "nearest match is 'train/dog/1.png'" in near.message
    assert outside.kind == "outside_root"


def test_reads_are_retried_and_an_object_that_changes_is_noticed(project, s3, monkeypatch):
    rows, run, failures = project.gallery(), stage.Builder.run, [503, 500]

    def overwrite_then_run(*arguments):
        s3.client.put_object(Bucket=project.bucket, Key="some/data/img/5.png", Body=picture(99))
        run(*arguments)

    in_bucket(s3, project)
    with monkeypatch.context() as patch, pytest.raises(TransientError, match=r"img/5\.png changed"):
        patch.setattr(stage.Builder, "run", overwrite_then_run)
        project.upload()
    s3.intercept = lambda _, path: path.endswith("5.png") and failures and failures.pop()
    project.upload()
    project.write("img/5.png", picture(99))
    assert (project.rows(), failures) == (project.embedded(rows), [])


def test_a_bucket_that_refuses_or_is_absent_gets_a_message(project, s3):
    project.gallery(1)
    with pytest.raises(ConfigError, match="Check root and the credentials"):
        project.upload(root="s3://no-such-bucket/data")
    in_bucket(s3, project)
    s3.intercept = lambda *_: 403
    with pytest.raises(ConfigError, match="Check root and the credentials"):
        project.upload()


def test_credentials_come_from_an_aws_profile(project, s3, monkeypatch):
    project.gallery(1)
    in_bucket(s3, project)
    (file := project.folder / "aws").write_text(
        "[mine]\naws_access_key_id=a\naws_secret_access_key=b"
    )
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    monkeypatch.setenv("AWS_PROFILE", "mine")
    assert project.upload().rows.total == 1


@pytest.mark.parametrize(
    ("module", "option", "extra"),
    [
        ("obstore", {"root": "gs://bucket"}, "s3"),
        ("distributed", {"scheduler": "tcp://127.0.0.1:1"}, "dask"),
    ],
)
def test_a_missing_extra_gives_the_install_command(project, monkeypatch, module, option, extra):
    project.gallery(1)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=re.escape(f"pip install '.[{extra}]'")):
        project.upload(**option)


def test_a_cluster_builds_a_patch(project, cluster):
    rows = project.gallery()
    project.upload()
    project.write_rows(changed := [rows[5] | {"image": "img/0.png"}, rows[0] | {"id": "new"}])
    project.upload(mode="upsert", scheduler=cluster.scheduler.address)
    assert project.rows() == project.embedded([*rows[:5], changed[0], *rows[6:], changed[1]])


def test_a_cluster_hashes_and_sends_linked_files_from_a_bucket(on_lfs, s3, cluster):
    use_xet(cluster, False)
    rows = on_lfs.gallery(4, assets=LINKED, shard_size=600)
    root = s3.copy_in(on_lfs.root, "linked", "data")
    on_lfs.upload(root=root, scheduler=cluster.scheduler.address)
    assert followed(on_lfs.rows()) == on_lfs.embedded(rows)
    assert not on_lfs.upload().changed


def test_tasks_carry_no_token(on_lfs, cluster, monkeypatch):
    def spy(executor, function, *arguments):
        tasks.append(cloudpickle.dumps((function, arguments)))
        return submit(executor, function, *arguments)

    tasks, submit = [], _ClusterExecutor.submit
    monkeypatch.setattr(_ClusterExecutor, "submit", spy)
    on_lfs.gallery()
    on_lfs.upload(scheduler=cluster.scheduler.address)
    assert any(on_lfs.repo.encode() in task for task in tasks)  # so they do carry the target
    assert not any(os.environ["HF_TOKEN"].encode() in task for task in tasks)


def test_a_worker_whose_own_token_cannot_write_is_reported_before_work_starts(on_lfs, cluster):
    on_lfs.gallery()
    token = os.environ["HF_TOKEN"]
    with (
        on_workers(
            cluster,
            lambda: os.environ.update(HF_TOKEN="hf_readonly"),
            lambda: os.environ.update(HF_TOKEN=token),
        ),
        pytest.raises(TargetError, match=r"cannot take part:\n  tcp://127.0.0.1.*read-only"),
    ):
        on_lfs.upload(scheduler=cluster.scheduler.address)
    assert on_lfs.repo not in on_lfs.hub.state["repos"]


def test_a_worker_with_other_code_is_reported(project, cluster, monkeypatch):
    project.write_rows([{"id": 1}])
    monkeypatch.setattr("shardship.execution.cluster.code_digest", lambda: "edited")
    with pytest.raises(ConfigError, match=r"this machine \S+ \(code edited\)"):
        project.upload(scheduler=cluster.scheduler.address)


def test_a_worker_with_other_versions_is_reported_before_work_starts(project, cluster, monkeypatch):
    project.gallery()
    monkeypatch.setattr("shardship.execution.cluster.version", lambda _: "0.1")
    with pytest.raises(ConfigError, match=r"A worker has pyarrow .* and this machine 0.1"):
        project.upload(scheduler=cluster.scheduler.address)
    assert not project.published()


def test_a_worker_that_cannot_read_the_bucket_is_reported_before_work_starts(project, s3, cluster):
    def refuse_after_the_scan(_, path):
        return 403 if ("GET", f"/{project.bucket}/some/data/rows.jsonl") in s3.log[:-1] else None

    project.gallery()
    in_bucket(s3, project)
    s3.intercept = refuse_after_the_scan
    with pytest.raises(ConfigError, match=r"cannot take part:\n  tcp://.*Cannot read s3://"):
        project.upload(scheduler=cluster.scheduler.address)


def test_killing_the_coordinator_redoes_only_unfinished_shards(on_lfs, hub, cluster):
    def kill_when_due(request):
        if sum("/objects/batch" in each.path for each in hub.log) == 9:
            process.kill()

    on_lfs.gallery(12, shard_size=1)
    hub.on_request = kill_when_due
    command = on_lfs.command("upload", "--scheduler", cluster.scheduler.address, "--workers", 1)
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    assert process.wait(60) == KILLED
    hub.on_request = None
    assert on_lfs.upload(scheduler=cluster.scheduler.address).shards.built == 4
    assert on_lfs.is_as_from_scratch()


def test_killing_a_worker_changes_nothing(on_lfs, hub, cluster):
    def kill_when_due(request):
        if sum("/put/" in each.path for each in hub.log) >= 4 and victims:
            os.kill(victims.pop(), 9)

    on_lfs.gallery(20, shard_size=1)
    victims = list(cluster.run(os.getpid).values())[:1]
    hub.on_request = kill_when_due
    on_lfs.upload(scheduler=cluster.scheduler.address)
    assert (victims, hub.stats["commits"]) == ([], 1)
    assert on_lfs.is_as_from_scratch()
