"""Node projects: npm, pnpm, Yarn and Bun."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from dshd.config.project import NODE_MANAGERS
from dshd.config.recognise.files import (
    Document,
    first_line_of,
    json_of,
    string,
    table,
    text_of,
    variables,
)
from dshd.config.recognise.jobs import Command, Follower, Job, Step
from dshd.config.recognise.jobs.shell import launched, operands
from dshd.config.recognise.proposal import Part, Proposal
from dshd.config.recognise.versions import node_version

# None insists on the lock file, so that a dependency added to package.json alone is installed.
_INSTALL = {
    "npm": "npm install --no-audit --no-fund",
    "pnpm": "pnpm install --no-frozen-lockfile --config.confirmModulesPurge=false",
    "yarn": "yarn install",
    "bun": "bun install",
}
_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "package-lock.json": "npm"}
_LOCKS |= {"bun.lock": "bun", "bun.lockb": "bun"}
_IN_WORKSPACES = {"npm": "npm test --workspaces --if-present", "pnpm": "pnpm -r --no-bail test"}
_TESTS = re.compile(r"tests?[:-](unit|ci|run|spec|node|jest|vitest|mocha)|unit|jest|vitest|mocha")
_PLACEHOLDER = "no test specified"
# A runner that never ends, or that needs a browser.
_UNFIT = re.compile(r"--watch(All)?(\s|$)|playwright test|cypress (run|open)|karma start")
_CHECKERS = re.compile(
    r"\w*lint|xo|standard|biome|prettier|dprint|(vue-)?tsc|tsgo|tsd|svelte-check|next|ng|astro|knip"
    r"|(cross-)?env|run-[sp]|npm-run-all|npx|npm|pnpm|yarn|bun"
)
_EVERY_PACKAGE = {"--workspaces", "-ws", "-r", "--recursive", "--filter", "workspaces"}
_CHECKS = re.compile(
    r"((test|check|lint)[:-])?(lint|eslint|types?|type-?check|tsc|check)|check[:-]format"
    r"|(format|prettier)[:-]check|build"
)
_REWRITES = re.compile(r"--(fix|write|apply|watch)\b.*|-w")

_DOCKER = ("docker", "docker-compose")
_SHELL = ("echo", "rm", "cp", "mv", "mkdir", "chmod", "true", "env")
_PROVIDED = {*NODE_MANAGERS, "node", "npx", *_SHELL}
_PACKAGE_OF = {"tsc": "typescript", "run-s": "npm-run-all", "run-p": "npm-run-all", "ng": "angular"}


@dataclass
class _Package:
    part: Part
    manifest: Document
    tool: str

    @property
    def scripts(self) -> dict[str, str]:
        written = variables(table(self.manifest, "scripts"))
        return {name: line for name, line in written.items() if _PLACEHOLDER not in line}

    @property
    def dependencies(self) -> Document:
        return table(self.manifest, "dependencies") | table(self.manifest, "devDependencies")

    def commands(self, script: str) -> list[Command]:
        """All that a script leads to."""
        step = Step(shlex.join(["npm", "run", script]))
        return Follower(self.part.folder, Job()).follow([step])[0].commands[1:]

    def line(self, script: str) -> str:
        short = script == "test" and self.tool != "bun"  # `bun test` is Bun's own runner
        return shlex.join([self.tool, *([] if short else ["run"]), script])

    def installs(self, program: str) -> bool:
        name = _PACKAGE_OF.get(program, program)
        return program in _PROVIDED or any(name in each for each in self.dependencies)


def recognise(part: Part) -> Proposal | None:
    if not (part.folder / "package.json").is_file():
        return None
    manifest = json_of(part.folder / "package.json")
    named = string(manifest.get("packageManager")).partition("@")[0]
    locked = (tool for lock, tool in _LOCKS.items() if (part.folder / lock).exists())
    package = _Package(part, manifest, named if named in _INSTALL else next(locked, "npm"))
    proposal = Proposal("Node", package.tool, None, [_INSTALL[package.tool]], tools=_tools(package))
    script = _test_script(package)
    if script:
        _test(package, script, proposal)
    elif manifest.get("workspaces") or (part.folder / "pnpm-workspace.yaml").exists():
        proposal.test = _IN_WORKSPACES.get(package.tool)
    if script != "test" and "test" in package.scripts:
        proposal.notes.append(
            "The `test` script watches for changes or needs a browser, so it is not used. "
            "Check `test`, and set it to a command that runs once and ends."
        )
    done = [script or "", *(["build"] if proposal.build else [])]
    proposal.checks = list(_checks(package, done))
    return proposal


def _tools(package: _Package) -> dict[str, str]:
    manifest, folder, tool = package.manifest, package.part.folder, package.tool
    pinned = package.part.pins.get("node") or string(table(manifest, "volta").get("node"))
    in_ci = [version for job in package.part.jobs for version in job.toolchains.get("node", ())]
    tools = {"node": node_version(pinned, string(table(manifest, "engines").get("node")), in_ci)}
    wanted = string(manifest.get("packageManager")).partition("@")[2] or package.part.pins.get(tool)
    if exact := re.match(r"[0-9]+(\.[0-9]+)*", wanted or ""):
        tools[tool] = exact[0]
    elif tool == "pnpm":
        lock = re.match(r"lockfileVersion: '?([56])", first_line_of(folder / "pnpm-lock.yaml"))
        tools[tool] = str(int(lock[1]) + 2) if lock else "10"
    elif tool == "yarn":
        tools[tool] = "4" if (folder / ".yarnrc.yml").exists() else "1"
    elif tool == "bun":
        tools[tool] = "latest"
    return tools


def _script_called(command: Command) -> str:
    words = operands(command.words[1:]) if command.program in NODE_MANAGERS else []
    return "".join(words[1:2] if words[:1] == ["run"] else words[:1])


def _test_script(package: _Package) -> str | None:
    """`test`, or if that cannot serve, a script of a like name. CI's choice comes first."""
    in_ci = [_script_called(each) for job in package.part.jobs for each in job.commands]
    for name in ["test", *filter(_TESTS.fullmatch, [*in_ci, *package.scripts])]:
        script = package.scripts.get(name, "")
        lines = "\n".join(" ".join(each.words) for each in package.commands(name))
        if script and not _UNFIT.search(lines):
            return name
    return None


def _test(package: _Package, script: str, proposal: Proposal) -> None:
    commands = package.commands(script)
    proposal.test = package.line(script)
    if any(each.program in _DOCKER for each in commands):
        rest = [
            c for c in commands if c.program not in _PROVIDED - {"node"} and not launched(c.words)
        ]
        rest = [c for c in rest if c.program not in _DOCKER and package.installs(c.program)]
        lines = ([*([] if c.program == "node" else ["npx"]), *c.words] for c in rest)
        proposal.test = " && ".join(map(shlex.join, lines)) or None
        proposal.env |= {name: text for each in rest for name, text in each.env.items()}
        proposal.notes.append(
            f"The `{script}` script uses Docker, which the sandbox lacks, so `test` has only its "
            "other commands. A server that it starts belongs under [services]."
        )
    if any(each.program == "react-scripts" for each in commands):
        proposal.env["CI"] = "true"  # or it waits for changes

    def tests(command: Command) -> bool:
        return command.folder == package.part.folder and _script_called(command) == script

    job = package.part.first_job(tests)
    before = [_script_called(each) for each in takewhile(lambda c: not tests(c), job.commands)]
    if job.commands:
        proposal.adopt(job, job.commands[len(before)])
    needs_build = "build" in before or re.search(r"\b(dist|build|out)/", package.scripts[script])
    if needs_build and "build" in package.scripts and "build" not in map(_script_called, commands):
        proposal.build = package.line("build")


def _checks(package: _Package, done: list[str]) -> Iterator[str]:
    """The scripts that only check, less those that the tests or another of them run anyway."""

    def suitable(script: str) -> bool:
        commands = package.commands(script)
        known = all(_CHECKERS.fullmatch(each.program) for each in commands)
        if script == "build":  # it would rewrite an output folder that is committed
            folder = package.part.folder
            known = not (folder / "dist").exists() or "dist" in text_of(folder / ".gitignore")
        return known and all(package.installs(c.program) and not _may_rewrite(c) for c in commands)

    def work(script: str) -> set[tuple[str, ...]]:
        return {c.words for c in package.commands(script) if c.program not in NODE_MANAGERS}

    covered = {words for script in done for words in work(script)}
    names = filter(_CHECKS.fullmatch, package.scripts)
    # Small ones first, since one that already fails then hides less.
    for name in sorted(names, key=lambda name: len(work(name))):
        if not work(name) <= covered and suitable(name):
            covered |= work(name)
            yield package.line(name)


def _may_rewrite(command: Command) -> bool:
    if command.program in NODE_MANAGERS and _EVERY_PACKAGE & {*command.words}:
        return True  # those packages' scripts are not read
    return command.words[1:2] == ("fmt",) or any(map(_REWRITES.fullmatch, command.words))
