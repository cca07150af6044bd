import os

from dshd.cli.user_git import Git


def test_a_git_that_has_landed_in_the_project_is_never_run(tmp_path, monkeypatch):
    (tmp_path / "git").write_text("#!/bin/sh\necho planted\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f".:{os.environ['PATH']}")
    assert Git(str(tmp_path)).ask("--version").startswith("git version")
