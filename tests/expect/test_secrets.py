"""What `forbid` matches is never printed or stored."""

import pytest

from shardship import DataError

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
    assert (b"Zq7" in b"".join(reports), hub.stats["lfs_bytes"]) == (False, 0)


def test_nor_does_it_stay_among_the_rows_that_a_column_divides(project):
    project.write_rows([{"lang": "en", "text": "fine"}, {"lang": "fr", "text": SECRET}])
    with pytest.raises(DataError, match=r"\[fr\] forbid on text"):
        project.amend(name={"column": "lang"}, expect={"forbid": {"text": "hf_"}}).upload()
    files = [path for path in project.work.rglob("*") if path.is_file()]
    assert [path for path in files if b"Zq7" in path.read_bytes()] == []
