"""Node projects: npm, pnpm and Yarn."""

import re
from pathlib import Path

from dshd.config.recognise.proposal import Proposal, json_of, table

# None insists on the lock file, so that a dependency added to package.json alone is installed.
_INSTALL = {
    "npm": "npm install --no-audit --no-fund",
    "pnpm": "pnpm install --no-frozen-lockfile --config.confirmModulesPurge=false",
    "yarn": "yarn install",
}
_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "package-lock.json": "npm"}


def recognise(folder: Path) -> Proposal | None:
    if not (folder / "package.json").is_file():
        return None
    package = json_of(folder / "package.json")
    named, _, version = str(package.get("packageManager")).partition("@")
    locked = (tool for lock, tool in _LOCKS.items() if (folder / lock).exists())
    tool = named if named in _INSTALL else next(locked, "npm")
    # The image's own Yarn is version 1.
    launcher = "corepack " if named == "yarn" and not version.startswith("1.") else ""
    scripts = table(package, "scripts")
    script = str(scripts.get("test", ""))
    has_tests = script and "no test specified" not in script
    tests_output = "build" in scripts and re.search(r"\b(dist|build|out)/", script)
    return Proposal(
        "Node",
        tool,
        test=f"{launcher}{tool} test" if has_tests else None,
        setup=[launcher + _INSTALL[tool]],
        build=f"{launcher}{tool} run build" if tests_output else None,
        image="node",
    )
