import pytest
from ruamel.yaml import YAML

import shardship
from shardship import ConfigError
from shardship.config.document import yaml_lines
from shardship.config.options import make_data_request, make_request, make_target_request
from tests.support.media import picture

NESTED_ALIASES = "card:\n  a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 10)
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("key: id\nmanifets: a.csv", ":2: manifets: unknown key. Did you mean 'manifest'?"),
        (
            "assets:\n  a: imgae",
            ":2: assets.a: 'imgae' is not a type of asset. Did you mean 'image'",
        ),
        ("assets:\n  a:\n    typ: image", ":3: assets.a.typ: unknown key. Did you mean 'type'"),
        ("assets: [a]", "expected `name: value` pairs"),
        ("assets: {a..b: image}", "is not a field"),
        ("assets: {a: {type: image, path: '{'}}", "assets.a.path"),
        ("assets: {a: image}\ncolumns: {a: string}", "overlaps"),
        ("columns: {a: strng}", "Did you mean 'string'"),
        ("columns: {a: image}", "Put the field under `assets`"),
        ("columns: {a: {class_label: [1, 2]}}", "in quotes"),
        ("shard_size: big", ":1: shard_size: 'big' is not a size"),
        ("shard_size: 99999999TB", ":1: shard_size: '99999999TB' is over the limit"),
        ("on_error: ignore", "'ignore' is not one of 'fail', 'skip', 'empty'"),
        ("manifest: {a-b: x.csv}", "'a-b' cannot name a split"),
        ("manifest: {all: x.csv}", "'all' cannot name a split"),
        ("split: All", "'All' cannot name a split"),
        ("name: a/b", "'a/b' cannot name a subset"),
        ("subsets: {'what?': {}}", "'what?' cannot name a subset"),
        ("subsets: {a: {}, A: {}}", "only in case"),
        ("subsets: {a: {repo: x/y}}", "subsets.a.repo: unknown key"),
        ("keep: [a]\ndrop: [b]", "Keep one of them"),
        ("repo: a/b\nout: c", "Keep one of them"),
        ("transform: to_row", "like `hooks.py:to_row`"),
        ("csv: {encoding: klingon}", "unknown encoding"),
        ("csv: {encoding: hex}", "csv.encoding: 'hex' is not a text encoding"),
        ("csv: {skip: [footer]}", "csv.skip"),
        ("card: {configs: []}", "shardship writes this part"),
        ("card: {body: gone.md}", "card.body"),
        ("key: a\nkey: b", ":2: this is not valid YAML"),
        ("a: [", "not valid YAML"),
        ("", "is empty. Write its settings"),
        ("\ufeff \n", "is empty. Write its settings"),
        ("SQLite format 3\0", "neither a config nor a kind of data file"),
        ("key:\xa0id", ":1: column 5 is a no-break space"),
        ("assets:\n\xa0\xa0a: image", ":2: column 1 is a no-break space"),
        ("drop:\n  -\u202femail", ":2: column 4 is a narrow no-break space"),
        ("- a", "`key: value` lines"),
        ("key: a\ncard: {released: 2024-02-30}", ":2: '2024-02-30' cannot be read"),
        ("card: {n: !!int x}", ":1: 'x' cannot be read"),
        ("assets: {a: {type: image, path: '{a:09999999999d}'}}", "at most 255 characters"),
        ("card: &a {b: *a}", ":1: with its aliases written out"),
        pytest.param(NESTED_ALIASES, ":8: with its aliases written out", id="nested aliases"),
        pytest.param("root: " + "r" * 300, "does not exist", id="long root"),
        ("format: cocoa", "'cocoa' is not one of"),
        ("format: coco\nsource: a.py:b", "Keep one of them"),
        ("mode: merge", "'merge' is not one of"),
        ("default_subset: defualt", "Did you mean 'default'"),
        ("assets: {a: {type: image, sampling_rate: 8000}}", "only audio has one"),
        ("split: {shares: {train: 0.9, test: 0.2}}", "add up to 1.1"),
        ("split: {shares: {train: 90, test: 10}}", "split.shares.train: a share is a fraction"),
        ("split: {by: speaker}", "goes with `shares"),
        ("root: nowhere", "does not exist"),
    ],
)
def test_a_slip_in_the_config_is_named_before_any_request(on_lfs, hub, text, expected):
    on_lfs.config.write_text(text, encoding="utf-8")
    with pytest.raises(ConfigError) as caught:
        on_lfs.upload()
    assert expected in str(caught.value)
    assert not hub.log


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"limit": 3}, "--out DIR or --repo"),
        ({"repo": "a/b", "out": "c"}, "Give one of them"),
        ({"repo": ""}, "--repo is empty"),
        ({"repo": "just-a-name"}, "ORG/NAME"),
        ({"subset": "defualt"}, "Did you mean 'default'"),
        ({"workers": 0}, "1 or more"),
        ({"max_disk": "lots"}, "not a size"),
        ({"retry_for": "a while"}, "not a duration"),
        ({"tag": "v1"}, "is for the Hub"),
        ({"repo": "a/b", "tag": "v 1"}, "git cannot use"),
        ({"repo": "a/b", "tag": "v1", "pr": True}, "Tag after merging"),
        ({"out": "o" * 300}, "--out: the name .* is over the limit"),
        ({"work": "w" * 300 + "/a"}, "--work: the name .* is over the limit"),
        ({"split": "dev-clean"}, "^split: 'dev-clean' cannot name a split"),
        ({"until": "push"}, "--until takes"),
    ],
)
def test_a_slip_in_the_options_is_named(project, options, expected):
    with pytest.raises(ConfigError, match=expected):
        shardship.upload(project.config, **options)


@pytest.mark.parametrize(
    "setting",
    [
        {"drop": ["emial"]},
        {"keep": ["emial"]},
        {"key": "emial"},
        {"columns": {"emial": "string"}},
        {"assets": {"emial": "text"}},
        {"split": {"column": "emial"}},
        {"assets": {"x": {"type": "text", "path": "{emial}.txt"}}},
        {"assets": {"person.emial": "text"}},
    ],
)
def test_a_column_that_no_row_has_is_an_error(project, setting):
    project.write_rows([{"id": 1, "email": "a@example.org", "person": {"email": None}}])
    with pytest.raises(ConfigError, match=r"Did you mean '(person\.)?email'"):
        project.amend(**setting).upload()


def test_drop_reaches_into_a_cell_and_says_how_to_name_a_dotted_column(project):
    project.write("a.csv", 'user,a.b\n"{""id"": 1, ""email"": ""e""}",2\n')
    with pytest.raises(ConfigError, match=r"Write a dot in a name as `\\\.`"):
        project.configure(manifest="a.csv", drop=["user.email", "a.b"]).upload()
    project.amend(drop=["user.email", r"a\.b"]).upload()
    assert project.rows() == [{"user": {"id": 1}}]


def test_top_level_keys_are_the_subsets_defaults(project):
    project.write_rows([{"id": 1, "x": 1}])
    project.write_rows([{"id": 2, "x": 2}], "b.jsonl")
    project.amend(drop=["x"], subsets={"a": None, "b": {"manifest": "b.jsonl", "keep": ["x"]}})
    project.upload(subset="b")
    assert [each["config_name"] for each in project.metadata()["configs"]] == ["b"]
    project.upload()
    assert (project.rows("a"), project.rows("b")) == ([{"id": 1}], [{"x": 2}])


def test_a_listed_picture_is_no_row_where_the_data_names_the_subsets(project):
    for number, path in enumerate(["cat/a.png", "dog/b.png", "docs/banner.png"]):
        project.write(path, picture(number))
    report = project.configure(name={"column": "label"}, files=["docs"]).upload()
    assert [subset.name for subset in report.subsets] == ["cat", "dog"]


def test_a_bare_no_in_the_config_is_text(project):
    project.write_rows([{"no": "no"}])
    project.config.write_text(
        "root: data\nmanifest: rows.jsonl\nname: no\ncard: {language: [no]}\n"
        "columns: {no: {class_label: [no, yes, '01']}}"
    )
    project.upload()
    assert project.metadata()["language"] == ["no"]
    assert project.load("no")["train"].features["no"].names == ["no", "yes", "01"]


def test_keywords_override_every_subset_of_a_config(project):
    project.amend(subsets={"a": {"key": "x", "drop": "y"}, "b": None}, mode="append")
    request = make_request(project.config, key=("id", "n"), keep=["id"], manifest=(), mode=None)
    for subset in request.subsets:
        assert (subset.key, subset.keep, subset.drop) == (("id", "n"), ("id",), ())
        assert (subset.manifests, subset.mode) == ({"train": ("rows.jsonl",)}, "append")
        assert not subset.split_is_named


def test_data_needs_no_config_and_keeps_its_work_folder():
    def request(**options):
        return make_data_request(**{"repo": "a/b", "subset": "en"} | options)

    [subset] = request(key="id", split="test").subsets
    assert (subset.name, subset.key, subset.split) == ("en", ("id",), "test")
    assert request().work.path == request(key="id").work.path
    assert len({r.work.path for r in (request(), request(subset="fr"), request(repo="a/c"))}) == 3
    with pytest.raises(ConfigError, match="Give --repo"):
        request(repo=None)


def test_a_tilde_is_the_home_folder_in_every_place(project, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    request = make_request(project.config, root="~/a", out="~/b", work="~/c")
    found = (
        request.config.root,
        request.config.out,
        request.work.path.parent,
        request.journals.parent,
    )
    assert list(map(str, found)) == [str(tmp_path / name) for name in "abcc"]


def test_so_it_is_for_what_a_command_writes(project, tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(project.folder)
    project.write_rows([{"id": 1}])
    project.upload()
    shardship.diff(project.config, html="~/a.html", summary="~/a.md", **project.places)
    shardship.pull(str(project.out), "~/pulled")
    assert all((tmp_path / name).exists() for name in ("a.html", "a.md", "pulled"))


def test_a_key_from_a_yaml_merge_counts(project):
    text = "subsets:\n  a: &a {key: id, check: %s}\n  b:\n    <<: *a\n    base: x\n"
    project.config.write_text(text % "full")
    assert [each.key for each in make_request(project.config).subsets] == [("id",)] * 2
    project.config.write_text(text % "ful")
    with pytest.raises(ConfigError, match=r":2: subsets\.a\.check"):
        make_request(project.config)


def test_a_target_alone_means_every_published_subset(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert make_target_request(None, repo="a/b").subsets == []
    assert [s.name for s in make_target_request(None, out="o", subset="en").subsets] == ["en"]
    (tmp_path / "shardship.yaml").write_text("name: fr")
    assert [s.name for s in make_target_request(None, repo="a/b").subsets] == ["fr"]


def test_a_no_break_space_inside_a_text_is_kept(project):
    text = "card:\n  pretty_name: 5\xa0km\n  extra_gated_prompt: |\n    \xa0Note:\xa0ask\n"
    project.config.write_text(text, encoding="utf-8")
    card = make_request(project.config).config.card
    assert card == {"pretty_name": "5\xa0km", "extra_gated_prompt": "\xa0Note:\xa0ask\n"}


@pytest.mark.parametrize(
    "text", ["true", "Null", "1e3", "a: b #c", "?x", "a\nb\x85", "\u202eé\ufeff", "\\", "k" * 200]
)
def test_written_settings_read_back_as_they_were(text):
    own = {"key": [text], "assets": {text: {"type": text}}, "split": {"column": text}}
    settings = {"root": text, "subsets": {text: own, "bare": {}}}
    lines = yaml_lines(settings)
    assert YAML().load("\n".join(lines)) == settings
    assert all(line.isprintable() for line in lines)


def test_a_manifest_that_matches_nothing_is_named_and_makes_no_repo(on_lfs, hub):
    with pytest.raises(ConfigError, match=r"no file at '\*\.csv'"):
        on_lfs.upload(manifest="*.csv")
    assert {request.method for request in hub.log} <= {"GET"}
