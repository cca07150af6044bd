"""Runs the functions of `guest/` in the sandbox, with the libraries that they need.

The code is sent with each call. So any image will do, and nothing that the model writes can make
a call such as `read` run code that policy has not judged.
"""

import json
import shlex
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import anyio
from pydantic import TypeAdapter

from dshd.config.limits import MIB
from dshd.sandbox import Sandbox
from dshd.sandbox.programs import BUNDLE_RUNNER, PYTHON
from dshd.tools.base import Interrupted
from dshd.wire.errors import DshdError

T = TypeVar("T")

_GUEST = "dshd.tools.guest"
_SHARED = ("dshd.wire.errors", "dshd.tools.alignment", "dshd.tools.text", "dshd.tools.replace")
_LIBRARIES = {  # all are pure Python
    "pdfs": ("pypdf", "typing_extensions"),
    "downloads": ("bs4", "markdownify", "typing_extensions"),
}
_TIMEOUT = 120  # seconds


async def call_in_sandbox(
    sandbox: Sandbox,
    function: str,
    *arguments: object,
    gives: type[T],
    stop: anyio.Event | None = None,
) -> T:
    """Call a function such as `pdfs.read_pages`. A `DshdError` that it raises is raised here."""
    module, name = function.split(".")
    loader = await anyio.to_thread.run_sync(_loader, *_LIBRARIES.get(module, ()))
    program = f"{loader}\nanswer('{_GUEST}.{module}', '{name}')".encode()
    fed = b"%d\n%s%s" % (len(program), program, json.dumps(arguments).encode())
    ending, stdout, stderr = await sandbox.communicate(
        BUNDLE_RUNNER, fed, cwd="/", stop=stop, timeout=_TIMEOUT, max_bytes=256 * MIB
    )
    if ending.stopped:
        raise Interrupted("Stopped before the end.")
    if ending.timed_out:
        raise DshdError(f"It took more than {_TIMEOUT} s, and was stopped.")
    if ending.exit_code:
        why = stderr.decode(errors="replace").strip().rpartition("\n")[2][:500]
        raise DshdError(f"It failed in the sandbox, with exit code {ending.exit_code}.", why)
    outcome = json.loads(stdout)
    if "cause" in outcome:
        raise DshdError(str(outcome["cause"])[:2000], str(outcome["cure"])[:20_000])
    return TypeAdapter(gives).validate_python(outcome["result"])


@cache
def patch_command() -> dict[str, str]:
    """The variable that gives bash, and the scripts that it runs, the command `apply_patch`."""
    program = f"{_loader()}\nimport_module('{_GUEST}.patching').main()"
    return {"BASH_FUNC_apply_patch%%": f'() {{ {shlex.join([*PYTHON, program])} "$@"; }}'}


@cache
def _loader(*libraries: str) -> str:
    """A script that makes `guest/` and these libraries importable."""
    sources = dict.fromkeys(("dshd", "dshd.wire", "dshd.tools"), b"")
    for name in (*_SHARED, _GUEST, *libraries):
        spec = find_spec(name)
        assert spec
        top = Path(spec.origin or "")
        if not spec.submodule_search_locations:
            sources[name] = top.read_bytes()
            continue
        for file in top.parent.rglob("*.py"):
            parts = file.relative_to(top.parent).with_suffix("").parts
            sources[".".join([name, *parts]).removesuffix(".__init__")] = file.read_bytes()
    script = sources.pop(f"{_GUEST}.loader").decode()
    return f"{script}\nsys.meta_path.insert(0, SourceImporter({sources!r}))"
