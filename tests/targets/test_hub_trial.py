"""`make test-hub`, against the tests' Hub."""

from tests import hub_trial


def test_every_check_holds_and_the_repo_is_deleted(new_project, hub, capsys):
    repo = new_project("xet").repo
    status, output = hub_trial.main(repo), capsys.readouterr().out
    assert (status, output.count("ok  ")) == (0, 11), output
    assert repo not in hub.state["repos"]


def test_a_hub_that_differs_fails_it_and_the_repo_is_deleted(on_lfs, hub, capsys):
    hub.fail("POST", "/preupload/", 403, times=999)
    assert hub_trial.main(on_lfs.repo) == 1
    assert "FAILED" in capsys.readouterr().out
    assert on_lfs.repo not in hub.state["repos"]


def test_a_repo_that_exists_is_left_alone(on_lfs, capsys):
    on_lfs.tamper({"mine.txt": "mine"})
    assert hub_trial.main(on_lfs.repo) == 2
    assert "exists" in capsys.readouterr().out
    assert on_lfs.published() == {"mine.txt": b"mine"}
