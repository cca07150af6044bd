"""Where the `dshd` program starts."""

from dshd.config.startup import hurry


def run() -> None:
    hurry()
    try:
        from dshd.cli.main import main
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    main()
