import json
import subprocess
import sys

import httpx
import pytest

from dshd.llm.scripted import Reply, ScriptedModel


def post(model, body):
    return httpx.post(f"{model.url}/chat/completions", content=body, trust_env=False)


def serve(tmp_path, script, *arguments):
    path = tmp_path / "script.json"
    path.write_text(script, "utf-8-sig")
    argv = [sys.executable, "-m", "dshd.llm.scripted", path, *arguments]
    return subprocess.run(argv, capture_output=True, text=True)


def test_a_function_sees_each_request_and_all_are_recorded():
    with ScriptedModel(lambda n, request: Reply(f"{request['say']}-{n}")) as model:
        assert "a-0" in post(model, b'{"say": "a"}').text
        assert "b-1" in post(model, b'{"say":"b"}').text
    assert model.requests == [{"say": "a"}, {"say": "b"}]
    assert model.bodies == [b'{"say": "a"}', b'{"say":"b"}']
    first, second = model.exchanges
    assert first.received <= first.answered <= second.received


def test_an_error_has_its_status_headers_and_message():
    with ScriptedModel([Reply("Slow down.", status=429, headers={"retry-after": "3"})]) as model:
        answer = post(model, b"{}")
    assert (answer.status_code, answer.headers["retry-after"]) == (429, "3")
    assert answer.json() == {"error": {"message": "Slow down."}}


def test_a_failure_in_the_script_fails_the_test():
    with pytest.raises(KeyError), ScriptedModel(lambda _, request: request["absent"]) as model:
        post(model, b"{}")


def test_a_script_file_is_served_to_a_command(tmp_path):
    script = [{"calls": [["bash", {"command": "ls"}]], "usage": {"input_tokens": 77}}]
    program = (
        "import httpx, os; url = os.environ['DSHD_BASE_URL'] + '/chat/completions'\n"
        "print(httpx.post(url, json={}, trust_env=False).text); exit(3)"
    )
    done = serve(tmp_path, json.dumps(script), "--", sys.executable, "-c", program)
    assert done.returncode == 3
    assert '"name": "bash"' in done.stdout
    assert '"prompt_tokens": 77' in done.stdout


def test_a_mistake_in_a_script_file_is_named(tmp_path):
    done = serve(tmp_path, '[{}, {"txt": "Hi"}]', "true")
    assert done.returncode == 1
    assert "script.json[1]['txt']" in done.stderr
