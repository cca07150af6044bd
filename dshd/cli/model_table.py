"""The table of `dshd models`: which models are ready to use, and what the others lack."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from dshd.cli.terminal import say
from dshd.config.access import NoKey
from dshd.config.catalogue import listed_models
from dshd.config.models import Model, resolve_model
from dshd.config.paths import Home
from dshd.config.profiles import BUILT_IN
from dshd.config.settings import UserConfig, load_user_config
from dshd.config.toml import nearest
from dshd.wire.errors import DshdError, UsageError

Row = dict[str, Any]


def show_models(profile: str | None, *, as_json: bool) -> None:
    config = load_user_config(Home.find())
    choices = list({**config.profiles, **BUILT_IN})
    if profile and profile not in choices:
        raise UsageError(f"There is no profile named {profile!r}.", nearest(profile, choices))
    if profile:
        choices = [f"{profile}:{name}" for name in listed_models(profile)] or [profile]
    env = dict(os.environ)
    if env.get("DSHD_BASE_URL"):  # the variables are that server's, and each profile has its own
        env = {name: value for name, value in env.items() if not name.startswith("DSHD_")}
    rows = {row["name"]: row for row in (_resolved(config, choice, env) for choice in choices)}
    with suppress(DshdError):
        row = _row(resolve_model(config.model, config.profiles, None, os.environ))
        if not profile or row["name"] in rows:
            rows[row["name"]] = row | {"default": True}
    ordered = sorted(rows.values(), key=lambda row: (not row["default"], not row["ready"]))
    if as_json:
        say(json.dumps(ordered))
        return
    width = max(len(row["name"]) for row in ordered)
    for row in ordered:
        mark, style = ("*" if row["default"] else "✓", "green") if row["ready"] else (" ", "dim")
        say(f"{mark} {row['name']:<{width}}  {_details(row)}", style)
    say("* is the default, and ✓ is set up. Prices are per million tokens, in and out.")


def _resolved(config: UserConfig, choice: str, env: Mapping[str, str]) -> Row:
    try:
        return _row(resolve_model(None, config.profiles, choice, {**env, "DSHD_API_KEY": ""}))
    except DshdError as error:
        return {"name": choice, "ready": False, "default": False, "lacks": _lack(error)}


def _row(model: Model) -> Row:
    route, lacks = model.route, None
    try:
        model.keyring.check()
    except NoKey as error:
        lacks = _lack(error)
    return {
        "name": route.name,
        "ready": not lacks,
        "default": False,
        "lacks": lacks,
        "baseUrl": route.base_url,
        "contextWindow": route.context_window,
        "takesImages": route.takes_images,
        "price": route.price and route.price.model_dump(exclude_none=True),
    }


def _lack(error: DshdError) -> str:
    """The first cure that the error names, which is short enough for a table."""
    return error.cure.partition(", or ")[0].rstrip(".")


def _details(row: Row) -> str:
    if "contextWindow" not in row:
        return str(row["lacks"])
    price = row["price"]
    cost = f"${price['input']:g} / ${price['output']:g}" if price else "no price"
    images = "images" if row["takesImages"] else ""
    return (
        f"{row['contextWindow']:>9,} tokens  {cost:<16} {images:<6}  {row['lacks'] or ''}".rstrip()
    )
