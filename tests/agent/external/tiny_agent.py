"""The least ACP agent that works as the real ones do. It runs in the sandbox.

Its model may call `bash`, `unasked` (a command without permission), `write`, `edit`, `plan`, `tell`
(any update), `send` (any request) and `crash`. It stops at a refusal, and a cancel leaves its
command running.
"""

import json
import os
import queue
import subprocess
import sys
import threading
import urllib.error
import urllib.request
import uuid
from pathlib import Path

answers, prompts, printing = {}, {}, threading.Lock()
session = {}


def send(**message):
    with printing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def ask(method, params):
    answers[name := uuid.uuid4().hex] = queue.Queue()
    send(id=name, method=method, params=session | params)
    return answers[name].get()


def update(kind, /, **fields):
    change = {"sessionUpdate": kind, **fields}
    send(method="session/update", params=session | {"update": change})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def reply_to(messages):
    body = json.dumps({"model": "its-own-choice", "stream": True, "messages": messages}).encode()
    login = {"authorization": f"Bearer {os.environ['TINY_KEY']}"}
    request = urllib.request.Request(f"{sys.argv[1]}/chat/completions", body, login)
    reply = {"role": "assistant", "content": "", "tool_calls": []}
    for line in urllib.request.urlopen(request):
        for choice in json.loads(line[5:])["choices"] if line.startswith(b"data: {") else ():
            reply["tool_calls"] += choice["delta"].get("tool_calls", ())
            if text := choice["delta"].get("content"):
                reply["content"] += text
                say(text)
    return reply


def is_allowed(call):
    kinds = ("allow_always", "allow_once", "reject_always", "reject_once")
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in kinds]
    answer = ask("session/request_permission", {"toolCall": call, "options": options})
    return answer["result"]["outcome"].get("optionId") == "allow_once"


def carry_out(call_id, name, given):
    """The result for the model, or None to stop."""
    if name == "crash":
        print("Out of luck.", file=sys.stderr, flush=True)
        os._exit(3)
    if name == "plan":
        update("plan", entries=[{"content": "Count.", "priority": "low", "status": "pending"}])
        return ""
    if name == "tell":
        send(method="session/update", params=session | given)
        return ""
    if name == "send":
        return json.dumps(ask(given["method"], given["params"]))
    call = {"toolCallId": call_id, "title": name, "kind": "execute", "rawInput": given}
    if name in ("write", "edit"):
        diff = {"type": "diff", "path": os.path.abspath(given["path"]), "newText": given["text"]}
        call |= {"kind": "edit", "content": [diff | {"oldText": given.get("old")}]}
    update("tool_call", **call)
    if name != "unasked" and not is_allowed({"toolCallId": call_id}):
        return None
    update("tool_call_update", toolCallId=call_id, status="in_progress")
    output, code = "", 0
    if name == "write":
        Path(given["path"]).write_text(given["text"])
    elif name == "edit":
        file = Path(given["path"])
        file.write_text(file.read_text().replace(given["old"], given["text"]))
    else:
        with open(log := f"/tmp/{uuid.uuid4().hex}", "w") as file:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
            code = subprocess.call(["bash", "-c", given["command"]], **pipes)
        output = Path(log).read_text()
    result = {"rawOutput": {"output": output, "exit_code": code}}
    update("tool_call_update", toolCallId=call_id, status="completed", **result)
    return output


def prompt(record, blocks, cancelled):
    messages = json.loads(record.read_text())

    def add(message):
        messages.append(message)
        record.write_text(json.dumps(messages))

    add({"role": "user", "content": "".join(block.get("text", "[image]") for block in blocks)})
    while True:
        try:
            add(reply := reply_to(messages))
        except urllib.error.HTTPError as error:
            if cancelled.is_set():
                return "cancelled"
            say(error.read().decode())
            return "end_turn"
        for call in reply["tool_calls"]:
            name, given = call["function"]["name"], json.loads(call["function"]["arguments"])
            if (result := carry_out(call["id"], name, given)) is None:
                return "cancelled"
            add({"role": "tool", "tool_call_id": call["id"], "content": result})
        if not reply["tool_calls"]:
            return "end_turn"


def answer(number, method, params):
    record = Path.home() / f"{params.get('sessionId') or uuid.uuid4().hex}.json"
    session["sessionId"] = record.stem
    if method == "initialize":
        send(id=number, result={"protocolVersion": 1, "agentCapabilities": {"loadSession": True}})
    elif method == "session/new":
        record.write_text("[]")
        send(id=number, result={"sessionId": record.stem})
    elif not record.exists():
        send(id=number, error={"code": -32002, "message": "No such session."})
    elif method == "session/load":
        say("All that was said before.")
        send(id=number, result={})
    else:
        prompts[number] = threading.Event()
        stop(number, prompt(record, params["prompt"], prompts[number]))


def stop(number, reason):
    if cancelled := prompts.pop(number, None):
        cancelled.set()
        send(id=number, result={"stopReason": reason})


threading.excepthook = lambda failure: (sys.excepthook(*failure[:3]), os._exit(1))
print("A banner that is not JSON.", flush=True)
for message in map(json.loads, sys.stdin):
    if "method" not in message:
        answers[message["id"]].put(message)
    elif message["method"] == "session/cancel":
        for number in list(prompts):
            stop(number, "cancelled")
    elif "id" in message:
        work = message["id"], message["method"], message["params"]
        threading.Thread(target=answer, args=work, daemon=True).start()
