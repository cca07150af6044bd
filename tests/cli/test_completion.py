import os
import subprocess

from tests.support.cli import DSHD, Dshd

# Each prints what Tab would offer after `dshd attach `.
SHELLS = {
    "bash": 'eval "$(dshd completion bash)"; COMP_WORDS=(dshd attach ""); COMP_CWORD=2; '
    '_dshd_completion dshd; echo "${COMPREPLY[@]}"',
    "zsh": "compdef() { : }; _describe() { print -l ${(P)3} }; "
    "compadd() { print -l $completions }; "
    'eval "$(dshd completion zsh)"; words=(dshd attach ""); CURRENT=3; _dshd_completion; :',
    "fish": "dshd completion fish | source; complete -C 'dshd attach '",
}


def offered(dshd, line, cwd=None):
    words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    said = dshd(env=words | {"_DSHD_COMPLETE": "bash_complete"}, cwd=cwd).stdout
    return [item.partition(",")[2] for item in said.split()]


def test_commands_and_choices_complete_before_anything_has_run(tmp_path):
    dshd = Dshd(tmp_path / "home")
    assert offered(dshd, "dshd cha") == ["chat"]
    assert offered(dshd, "dshd run --apply n") == ["never"]
    assert offered(dshd, "dshd log ") == []
    assert not dshd.home.exists()


def test_session_ids_complete_in_each_shell_without_a_daemon(own_dshd, tmp_path):
    dshd = own_dshd
    session = dshd.client.send("a title, with: marks", lane="inject").session
    dshd("daemon", "stop")
    env = dshd.env | {"PATH": f"{os.path.dirname(DSHD)}:{dshd.env['PATH']}", "HOME": str(tmp_path)}
    for shell, line in SHELLS.items():
        said = subprocess.check_output([shell, "-c", line], cwd=dshd.project, env=env, text=True)
        assert said.startswith(session), shell
    assert offered(dshd, "dshd run -s ", cwd=tmp_path) == []
    assert offered(dshd, f"dshd run -s {session[:2]}", cwd=tmp_path) == [session]
    assert not dshd.client.daemon_runs()
