"""Installs packages of conda-forge in an image: `conda.py FOLDER "NAME VERSION"...`."""

import asyncio
import os
import sys

import rattler
from rattler.exceptions import SolverError


async def what_there_is(gateway, channel, spec):
    """A sentence on which versions the channel has, or "" if one of them suits."""
    name, wanted = spec.split()[0], rattler.MatchSpec(spec)
    platforms = [rattler.Subdir.current(), "noarch"]
    found = await gateway.query([channel], platforms, [name], recursive=False)
    records = sorted((record for each in found for record in each), key=lambda each: each.version)
    if any(map(wanted.matches, records)):
        return ""
    if not records:
        return f"conda-forge has no package named {name}."
    # Whole release lines, or every release of the line that was asked for.
    versions = [str(record.version) for record in records]
    major = spec.split()[1].split(".")[0]
    near = [version for version in versions if version.startswith(f"{major}.")]
    lines = dict.fromkeys(
        ".".join(each.split(".")[: 2 if near else 1]) for each in near or versions
    )
    return f"conda-forge has no {spec}. It has {', '.join(list(lines)[-30:])}."


async def install(folder, *specs):
    """Gives a sentence on why it failed, or None."""
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS")
    channel = rattler.Channel(f"{mirror.rstrip('/')}/conda-forge" if mirror else "conda-forge")
    gateway, machine = rattler.Gateway(), rattler.VirtualPackage.detect()
    print("Reading conda-forge's index")
    try:
        records = await rattler.solve([channel], specs, gateway, virtual_packages=machine)
    except SolverError as error:
        missing = [await what_there_is(gateway, channel, spec) for spec in specs]
        return "\n".join(filter(None, missing)) or f"{error}\nThese tools do not go together."
    names = {spec.split()[0] for spec in specs}
    asked = (f"{r.name.source} {r.version}" for r in records if r.name.source in names)
    print("Installing", ", ".join(sorted(asked)))
    await rattler.install(records, folder, show_progress=False)
    return None


try:
    failure = asyncio.run(install(*sys.argv[1:]))
except Exception as error:
    failure = f"conda-forge could not be used: {error}"
if failure:
    print(failure, file=sys.stderr, flush=True)
# Rattler's threads may still call into Python, which crashes if it is shutting down.
os._exit(1 if failure else 0)
