"""The Docker engine, the channel, the worker and images.

engine = Engine(client_env, home)
image = await ensure_image(engine, None, client_env, print)
sandbox = await Sandbox.create(engine, tasks, image, Limits())
result = await sandbox.run(["git", "status"])
"""

from dshd.config.limits import Limits
from dshd.sandbox.engine import Engine
from dshd.sandbox.errors import ContainerGone, EngineError, Refused, SandboxLost
from dshd.sandbox.images import ensure_image
from dshd.sandbox.process import Process
from dshd.sandbox.recipes import HOME
from dshd.sandbox.replies import Completed, Exit, JobReport, RunResult
from dshd.sandbox.sandbox import Sandbox

__all__ = [
    "HOME",
    "Completed",
    "ContainerGone",
    "Engine",
    "EngineError",
    "Exit",
    "JobReport",
    "Limits",
    "Process",
    "Refused",
    "RunResult",
    "Sandbox",
    "SandboxLost",
    "ensure_image",
]
