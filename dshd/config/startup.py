"""Makes the CLI and the daemon quick to start and to end."""

import atexit
import gc
import os


def hurry() -> None:
    # Importing makes many objects and little garbage, and at exit none is worth collecting.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Or pydantic's first use reads the metadata of every installed package.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
