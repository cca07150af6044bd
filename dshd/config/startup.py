"""Makes the CLI and the daemon quick to start and to end."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def hurry() -> None:
    # Importing makes many objects and little garbage, and at exit none is worth collecting.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Or pydantic's first use reads the metadata of every installed package.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"


@contextmanager
def thrifty_imports() -> Iterator[None]:
    """For FastAPI and the protocols' SDKs, which declare hundreds of models and use few.

    Each is built on first use instead. FastAPI would also load pydantic 1, only to look for it.
    """
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
    sys.modules["pydantic.v1"] = None  # type: ignore[assignment]
    try:
        yield
    finally:  # plugins get pydantic as it is
        del BaseModel.model_config["defer_build"], sys.modules["pydantic.v1"]
