"""Which engine a client means. The SDK would look in the daemon's environment, and only once."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from dshd.sandbox.errors import EngineError

_DEFAULT_HOST = "unix:///var/run/docker.sock"


def docker_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Those of `env` that choose an engine, with the current context spelt out."""
    chosen = {name: value for name, value in env.items() if name.startswith("DOCKER_") and value}
    if "DOCKER_HOST" not in chosen:
        usual = Path(env.get("HOME") or Path.home(), ".docker")
        folder = Path(chosen.setdefault("DOCKER_CONFIG", str(usual)))
        chosen.setdefault("DOCKER_CONTEXT", _current_context(folder))
    return chosen


def with_address(chosen: Mapping[str, str]) -> dict[str, str]:
    """The same engine by DOCKER_HOST, and the TLS variables that go with that."""
    found = dict(chosen) if "DOCKER_HOST" in chosen else _from_context(chosen)
    if found["DOCKER_HOST"].startswith("ssh:"):
        raise EngineError(
            "dshd cannot reach a Docker engine over ssh://.",
            "Forward its socket with `ssh -L`, and point DOCKER_HOST at this end.",
        )
    return found


def _current_context(folder: Path) -> str:
    try:
        return str(json.loads((folder / "config.json").read_bytes())["currentContext"] or "default")
    except (OSError, ValueError, LookupError, TypeError):  # as the `docker` command does
        return "default"


def _from_context(chosen: Mapping[str, str]) -> dict[str, str]:
    name, contexts = chosen["DOCKER_CONTEXT"], Path(chosen["DOCKER_CONFIG"], "contexts")
    if name == "default":
        return {"DOCKER_HOST": _DEFAULT_HOST}
    digest = hashlib.sha256(os.fsencode(name)).hexdigest()
    try:
        described = json.loads((contexts / "meta" / digest / "meta.json").read_bytes())
        endpoint = described["Endpoints"]["docker"]
        found = {"DOCKER_HOST": str(endpoint["Host"])}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise EngineError(
            f"The chosen Docker context does not exist: {name!r}.",
            "Pick one from `docker context ls`.",
        ) from error
    if (keys := contexts / "tls" / digest / "docker").is_dir():
        verify = "" if endpoint.get("SkipTLSVerify") else "1"
        found |= {"DOCKER_CERT_PATH": str(keys), "DOCKER_TLS_VERIFY": verify}
    return found
