"""Running dshd's own Python in a container. Its code is sent each time, and is in no file there.

So commands cannot change it, and an old container runs today's code.
"""

from functools import cache
from pathlib import Path

# The system's Python, which commands cannot change either. The code to run is the next argument.
PYTHON = ("/usr/bin/python3", "-I", "-S", "-X", "utf8", "-c")
# Runs the `bundle` that comes first on its standard input.
BUNDLE_RUNNER = (*PYTHON, "import sys; i = sys.stdin.buffer; exec(i.read(int(i.readline())))")

_WORKER_MODULES = (
    *("frames", "excerpt", "clock", "loop", "link", "cgroup", "processes"),
    *("streams", "capture", "command", "running", "files", "disk", "sockets", "main"),
)
_LOADER = """
sys.modules[PACKAGE] = type(sys)(PACKAGE)
for name, source in SOURCES.items():
    module = sys.modules[f"{PACKAGE}.{name}"] = type(sys)(f"{PACKAGE}.{name}")
    module.__package__ = PACKAGE
    exec(compile(source, name + ".py", "exec"), vars(module))
module.main()
"""


@cache
def bundle(package: Path, *modules: str) -> bytes:
    """Name each module after those that it imports. The last one's `main` is run."""
    sources = {name: (package / f"{name}.py").read_bytes() for name in modules}
    program = f"PACKAGE, SOURCES = {(package.name, sources)!r}{_LOADER}".encode()
    return b"%d\n%s" % (len(program), program)


def worker_program() -> bytes:
    return bundle(Path(__file__).with_name("worker"), *_WORKER_MODULES)
