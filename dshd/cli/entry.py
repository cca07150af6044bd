"""Where the `dshd` program starts."""

from dshd.config.startup import hurry


def run() -> None:
    hurry()
    from dshd.cli.main import main

    main()
