"""A secret, or what `forbid` matches, is never published, printed or stored."""

import json

import pytest
import yaml

from shardship import DataError, ShardshipError

SECRET = "hf_" + "Zq7" * 12


@pytest.mark.parametrize("field", ["text", "id", "note"])
def test_a_match_reaches_no_output_and_no_file(on_lfs, hub, field):
    rows = [{"id": f"k{n}", "text": f"t{n}", "note": f"{n}.txt"} for n in range(3)]
    for number in range(3):
        on_lfs.write(f"{number}.txt", f"n{number}")
    on_lfs.write_rows(rows)
    expect = {"forbid": {field: "hf_Z"}, "unique": "text", "values": {"text": ["t0", "t1", "t2"]}}
    on_lfs.amend(key="id", assets={"note": "text"}, expect=expect).upload()
    if field == "note":
        on_lfs.write("1.txt", f"The token is {SECRET}.")
    else:
        on_lfs.write_rows([rows[0], rows[1] | {field: f"a {SECRET}"}, rows[2]])
    hub.stats.clear()
    page, summary = on_lfs.folder / "diff.html", on_lfs.folder / "summary.md"
    reports = []
    for run in (on_lfs.upload, lambda: on_lfs.diff(html=page, summary=summary)):
        with pytest.raises(DataError, match=f"forbid on {field}: broken 1 time") as caught:
            run()
        reports.append(str(caught.value.report.as_json()).encode())
    assert "hidden by expect.forbid" in page.read_text()
    written = [page, summary, *filter(lambda path: path.is_file(), on_lfs.work.rglob("*"))]
    assert [path for path in written if b"Zq7" in path.read_bytes()] == []
    assert b"Zq7" not in b"".join(reports)
    assert hub.stats["lfs_bytes"] == 0


def test_nor_does_it_stay_among_the_rows_that_a_column_divides(project):
    project.write_rows([{"lang": "en", "text": "fine"}, {"lang": "fr", "text": SECRET}])
    with pytest.raises(DataError, match=r"\[fr\] forbid on text"):
        project.amend(name={"column": "lang"}, expect={"forbid": {"text": "hf_"}}).upload()
    files = [path for path in project.work.rglob("*") if path.is_file()]
    assert [path for path in files if b"Zq7" in path.read_bytes()] == []


def refusal(project, kind=DataError, **options):
    """The error, once it is known that no output and no file of the run has the secret."""
    with pytest.raises(kind) as caught:
        project.upload(**options)
    shown = str(caught.value), getattr(caught.value, "__notes__", ()), caught.value.report.as_json()
    files = [path for path in project.work.rglob("*") if path.is_file()]
    assert "Zq7" not in str(shown) and not project.shards()
    assert [path for path in files if b"Zq7" in path.read_bytes()] == []
    return caught.value


@pytest.mark.parametrize(
    ("pattern", "value", "type_"),
    [
        (r"\bkey_Z", {"a": "one\nkey_Zq7"}, "json"),
        ('token="[^"]+"', ['token="Zq7"'], "json"),
        ("^key_Z", {"key_Zq7": r"match '\d'"}, "json"),
        ("^key_Z", {"key_Zq7": 1}, None),
        ("key_Z", "cat", {"class_label": ["cat", "key_Zq7"]}),
    ],
)
def test_forbid_sees_decoded_text_and_names(project, recwarn, pattern, value, type_):
    project.write_rows([{"v": value}])
    project.amend(columns={"v": type_} if type_ else {}, expect={"forbid": {"v": pattern}})
    assert "forbid on v: broken 1 time" in str(refusal(project))
    assert not [each for each in recwarn if "escape" in str(each.message)]


@pytest.mark.parametrize(
    ("values", "settings"),
    [
        (["a" * 70 + " key_Zq7Zq7Zq7Zq7" + "b" * 30], {"columns": {"v": "int64"}}),
        (["one\nkey_Zq7Zq7Zq7Zq7"] * 2, {"key": "v"}),
        ([{"key_Zq7Zq7Zq7Zq7": 1}, {"key_Zq7Zq7Zq7Zq7": [1]}], {}),
        ([{"key_Zq7Zq7Zq7Zq7": 1}], {"drop": ["v.absent"], "columns": {"v.other": "int8"}}),
    ],
)
def test_a_run_that_stops_for_another_reason_shows_and_keeps_no_match(project, values, settings):
    project.write_rows({"v": each} for each in values)
    project.amend(expect={"forbid": {"v": r"\bkey_\w{12}"}}, **settings)
    refusal(project, ShardshipError)


TOKEN = "hf_" + "Zq7" * 11 + "a"
KEY = "-----BEGIN OPENSSH " + "PRIVATE KEY-----\n" + "Zq7" * 20
FORMS = [
    f"export HF_TOKEN={TOKEN}",
    json.dumps({"log": f"one\n{TOKEN}"}),
    "ghp_" + "Zq7" * 12,
    "github_pat_" + "Zq7" * 27 + "a",
    KEY,
    json.dumps(KEY.replace("\n", "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A\n\n")),
    "https://example.org/Zq7?X-Amz-Expires=60&X-Amz-Signature=" + "0a" * 32,
    "https://example.org/a?Expires=1&Signature=" + "Zq7" * 9 + "%3D",
    "https://example.org/a?sv=2022-11-02&sig=" + "Zq7" * 14 + "a%3D",
]
LOOK_ALIKES = [
    "hf_" + "x" * 34,
    "hf_hub_download_with_a_very_long_name_indeed(repo)",
    f"{TOKEN}aa",
    f"AAAA{TOKEN}",
    "ghp_" + "X" * 36,
    "A key starts with -----BEGIN PRIVATE KEY----- and goes on.",
    "-----BEGIN PUBLIC KEY-----\n" + "Zq7" * 20,
    "https://example.org/a?X-Amz-Signature=<signature>&sig=1",
    "def sign(Signature=abcdefghijklmnopqrstuvwxyzabcdef)",
    TOKEN[:20],
    TOKEN[20:],
]


def test_each_form_of_secret_is_a_question_and_its_advice_works(project):
    project.write_rows({"id": n, "text": text} for n, text in enumerate(FORMS))
    questions = refusal(project, on_error="skip").report.questions
    assert [(q.kind, q.line) for q in questions] == [("secrets", n + 1) for n in range(len(FORMS))]
    assert project.diff(accept="secrets").rows.total == len(FORMS)
    advice = yaml.safe_load(questions[0].message.split("`")[1])
    project.amend(**advice).upload()
    assert project.rows()[0] == {"id": 0}


def test_look_alikes_pass(project):
    project.write_rows({"text": text} for text in LOOK_ALIKES)
    assert project.upload().rows.total == len(LOOK_ALIKES)


@pytest.mark.parametrize(
    ("value", "settings"),
    [
        ([{"role": "tool", "content": TOKEN}], {}),
        ({"a": [1, TOKEN, 48]}, {"columns": {"v": "json"}}),
        ({TOKEN: 1}, {}),
        (TOKEN, {"columns": {"v": "class_label"}}),
        ("a", {"card": {"pretty_name": TOKEN}}),
        ("a", {"card": {"body": "data/leak.txt"}}),
        ("a", {"files": ["leak.txt"]}),
        ("leak.txt", {"assets": {"v": "text"}}),
        ("leak.txt", {"assets": {"v": "binary"}}),
    ],
)
def test_a_secret_is_found_wherever_it_would_be_published(project, value, settings):
    project.write("leak.txt", f"The token is {TOKEN}.")
    project.write_rows([{"v": value}])
    assert {q.kind for q in refusal(project.amend(**settings)).report.questions} == {"secrets"}
    assert project.upload(accept="secrets").changed


@pytest.mark.parametrize("settings", [{}, {"assets": {"v": "text"}}, {"key": "v"}])
def test_the_runs_own_token_is_a_problem_that_nothing_lifts(project, monkeypatch, settings):
    monkeypatch.setenv("HF_TOKEN", own := "hf_of_no_usual_form_Zq7")
    project.write("leak.txt", own)
    project.write_rows([{"v": "leak.txt" if "assets" in settings else f"is{own}"}] * 2)
    error = refusal(project.amend(**settings), accept="secrets", on_error="skip")
    assert "own_token" in {problem.kind for problem in error.report.problems}


@pytest.mark.parametrize("way", ["keyword", "login"])
def test_so_is_a_token_that_is_not_in_the_environment(on_lfs, monkeypatch, way):
    on_lfs.write_rows([{"v": (own := f"hf_Zq7_by_{way}")}])
    monkeypatch.delenv("HF_TOKEN")
    monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(on_lfs.write("login", own)))
    error = refusal(on_lfs, token=own if way == "keyword" else None)
    assert [problem.kind for problem in error.report.problems] == ["own_token"]
