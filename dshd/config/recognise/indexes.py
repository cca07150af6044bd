"""The package indexes that the host's own tools use, found by asking those tools.

They run outside the project, whose files therefore have no say.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit
from xml.sax.saxutils import escape

from dshd.config.network import DEFAULT_PORTS, has_secret
from dshd.config.project import NODE_MANAGERS
from dshd.config.recognise.files import json_of, string, table, toml_of
from dshd.config.toml import BadFile

_SECONDS = 30
_PROBE = "iniconfig"  # a tiny package that any index with pytest has
_URL = re.compile(r"https?://[^\s'\",|]+")
_PIP_CONTACT = re.compile(r'^(?:\* http.*|\s*Found link \S+|\s*http\S+ "GET)', re.MULTILINE)
_PIP_SETTING = re.compile(r"^(\S+)\.((?:extra-)?index-url|trusted-host)='(.*)'$", re.MULTILINE)
_PIP_SECTIONS = ("global", "install", ":env:")  # a later one wins
_UV_NAMES = {"index-url": "UV_DEFAULT_INDEX", "extra-index-url": "UV_INDEX"}
_CARGO_PROBE = """
package = { name = "probe", version = "0.0.0" }
lib = { path = "Cargo.toml" }
dependencies = { cfg-if = "1" }
workspace = {}
"""
_MAVEN_PROBE = """<project><modelVersion>4.0.0</modelVersion><artifactId>probe</artifactId>
<parent><groupId>a</groupId><artifactId>absent</artifactId><version>1</version></parent></project>"""
_GRADLE_PROBE = """
repositories { mavenCentral(); gradlePluginPortal() }
repositories.each { println "uses ${it.url}" }
println "uses ${tasks.wrapper.distributionUrl}"
"""


@dataclass
class Indexes:
    hosts: dict[str, None] = field(default_factory=dict)  # as `net` patterns, in order
    env: dict[str, str] = field(default_factory=dict)  # what points the sandbox's tools at them
    private: list[str] = field(default_factory=list)  # variables that would hold a password
    setup: list[str] = field(default_factory=list)  # the same, for tools that only read a file
    notes: list[str] = field(default_factory=list)

    def add_hosts(self, text: str) -> None:
        for url in _URL.findall(text):
            with suppress(ValueError):
                parts = urlsplit(url)
                port = parts.port or DEFAULT_PORTS[parts.scheme]
                if host := parts.hostname:
                    self.hosts[f"[{host}]:{port}" if ":" in host else f"{host}:{port}"] = None

    def set(self, name: str, value: str) -> None:
        if has_secret(value):
            self.private.append(name)
        elif value:
            self.env[name] = value.replace("$", "$$")

    def write(self, path: str, text: str, url: str) -> None:
        """Have `setup` write a file of settings, in the home folder, that names a mirror."""
        if has_secret(url):
            self.notes.append(
                f"The mirror in ~/{path} has a password in its address, which does not belong in "
                "the project. Have `setup` write that file from a variable named in `setup_env`."
            )
        else:
            self.setup += [f"mkdir -p ~/{Path(path).parent}", f"echo {shlex.quote(text)} >~/{path}"]


def find_indexes(tools: Iterable[str]) -> Indexes:
    found = Indexes()
    with tempfile.TemporaryDirectory() as scratch:
        for tool in dict.fromkeys(tools):
            if tool in ("pip", "uv", "Poetry"):
                _pip(found, scratch, for_uv=tool == "uv")
            elif tool in NODE_MANAGERS:
                _npm(found, scratch, for_yarn=tool == "yarn")
            elif tool == "go":
                _go(found, scratch)
            elif tool == "Cargo":
                with suppress(BadFile):
                    _cargo(found, Path(scratch))
            elif tool == "Maven":
                _maven(found, scratch)
            elif tool == "Gradle":
                _gradle(found, scratch)
    return found


def _pip(found: Indexes, scratch: str, *, for_uv: bool) -> None:
    pip = ["pip3"] if shutil.which("pip3") else [sys.executable, "-m", "pip"]
    settings = _PIP_SETTING.findall(_output_of(scratch, *pip, "config", "list"))
    options = {
        name: value.replace("\\n", " ").split()
        for wanted in _PIP_SECTIONS
        for section, name, value in settings
        if section == wanted
    }
    flags = ["-vv", "--no-deps", "--no-cache-dir", "--only-binary=:all:", "--no-input"]
    flags += ["--retries=0", "--timeout=10", "--disable-pip-version-check"]
    for name, words in options.items():
        flags += [f"--{name}={word}" for word in words if not has_secret(word)]
        value = " ".join(word for word in words if name == "trusted-host" or _URL.match(word))
        found.set("PIP_" + name.upper().replace("-", "_"), value)
        if for_uv and name in _UV_NAMES:
            found.set(_UV_NAMES[name], value)
    # Only a download shows the host that files come from. It names the index even when offline.
    found.add_hosts(
        "\n".join(_PIP_CONTACT.findall(_output_of(scratch, *pip, "download", *flags, _PROBE)))
    )


def _npm(found: Indexes, scratch: str, *, for_yarn: bool) -> None:
    configured = _output_of(scratch, "npm", "config", "list")  # without the defaults
    with suppress(ValueError):
        for key, value in json.loads(
            _output_of(scratch, "npm", "config", "list", "--json")
        ).items():
            if key == "registry" or key.endswith(":registry"):
                found.add_hosts(value)
            if key == "registry" and re.search(r"^registry = ", configured, re.MULTILINE):
                found.set("npm_config_registry", value)
    limits = ("--fetch-retries=0", "--fetch-timeout=10000")
    found.add_hosts(_output_of(scratch, "npm", "view", *limits, "npm", "dist.tarball"))
    if for_yarn:  # it has a default registry of its own, which its lock files name
        yarn = ["yarn"] if shutil.which("yarn") else ["npx", "--yes", *limits, "yarn@1"]
        found.add_hosts(_output_of(scratch, *yarn, "config", "get", "registry"))


def _go(found: Indexes, scratch: str) -> None:
    proxies, _, checksums = (
        _output_of(scratch, "go", "env", "GOPROXY", "GOSUMDB").strip().partition("\n")
    )
    found.add_hosts(proxies)
    found.set("GOPROXY", proxies if _URL.match(proxies) else "")
    if "." in checksums:
        found.add_hosts(f"https://{checksums.partition('+')[0]}")


def _cargo(found: Indexes, scratch: Path) -> None:
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    files = [path for name in ("config", "config.toml") if (path := home / name).is_file()][:1]
    settings = toml_of(files[0]) if files else {}
    name = string(table(settings, "source", "crates-io").get("replace-with"))
    source = table(settings, "source", name) or table(settings, "registries", name)
    if _URL.search(mirror := string(source.get("registry") or source.get("index"))):
        found.add_hosts(mirror)
        lines = ['source.crates-io.replace-with = "mirror"', "source.mirror.registry = {}"]
        found.write(".cargo/config.toml", "\n".join(lines).format(json.dumps(mirror)), mirror)
    # In a home of its own, Cargo keeps just the index that it used, in a folder named for its host.
    (scratch / "Cargo.toml").write_text(_CARGO_PROBE)
    flags = [f"--config={each}" for each in (*files, "net.retry=0", "http.timeout=10")]
    _output_of(str(scratch), "cargo", "fetch", *flags, CARGO_HOME=str(scratch))
    for index in scratch.glob("registry/index/*"):
        found.add_hosts("" if mirror else f"https://{index.name.rpartition('-')[0]}")
        found.add_hosts(string(json_of(index / "config.json").get("dl")))


def _maven(found: Indexes, scratch: str) -> None:
    # Offline, it names the repository that it would have asked.
    Path(scratch, "pom.xml").write_text(_MAVEN_PROBE)
    flags = ("--offline", "--batch-mode", f"-Dmaven.repo.local={scratch}/maven")
    said = _output_of(scratch, _java_tool("mvn", ".m2"), *flags, "validate")
    if asked := re.search(r"Cannot access (.+?) \((http\S+)\) in offline mode", said):
        name, url = asked.groups()
        found.add_hosts(url)
        if name != "central":
            mirror = f"<id>mirror</id><mirrorOf>central</mirrorOf><url>{escape(url)}</url>"
            text = f"<settings><mirrors><mirror>{mirror}</mirror></mirrors></settings>"
            found.write(".m2/settings.xml", text, url)


def _gradle(found: Indexes, scratch: str) -> None:
    Path(scratch, "settings.gradle").touch()
    Path(scratch, "build.gradle").write_text(_GRADLE_PROBE)
    said = _output_of(scratch, _java_tool("gradle", ".gradle"), "--offline", "--no-daemon", "-q")
    found.add_hosts("\n".join(re.findall(r"^uses (.*)", said, re.MULTILINE)))


def _java_tool(name: str, folder: str) -> str:
    """The program, or else the copy that a wrapper has downloaded last. Many have no other."""
    copies = Path.home().glob(f"{folder}/wrapper/dists/**/bin/{name}")
    return shutil.which(name) or str(max(copies, key=os.path.getctime, default=name))


def _output_of(folder: str, *argv: str, **env: str) -> str:
    """What a tool prints. One that is missing or hangs says nothing."""
    try:
        done = subprocess.run(
            argv,
            cwd=folder,
            env=os.environ | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")
