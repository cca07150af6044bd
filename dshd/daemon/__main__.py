"""Becomes the home's one daemon. It listens before it loads the rest, so clients need not wait."""

import os
import sys

from dshd.config.paths import Home
from dshd.config.startup import hurry, thrifty_imports
from dshd.daemon.post import Post
from dshd.wire.errors import DshdError


def main() -> None:
    hurry()
    home = Home.find()
    os.chdir("/")
    try:
        post = Post.take(home)
        with post.lock, post.listener:
            with thrifty_imports():
                from dshd.daemon.server import serve

            serve(home, post)
    except DshdError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
