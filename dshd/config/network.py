"""The addresses in a user's settings: the secrets that they hold, and the proxy to reach each."""

import ipaddress
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from urllib.parse import unquote

CA_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
DEFAULT_PORTS = {"http": 80, "https": 443}

_HTTP_URL = re.compile(r"https?://(?:([^/?#\s]*)@)?[^/?#\s]*([^?#\s]*)(\S*)", re.IGNORECASE)
_URL_PATH = re.compile(r"://[^/\s]*([^\s?#,|]*)")
_LIKE_A_TOKEN = re.compile(r"(?=.*\d).{8,}|.{16,}")  # and not a word such as `api` or `v1`
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,11}\d?|\d{0,2}")


def tokens_in_paths(urls: str) -> list[str]:
    """The parts of these URLs' paths that may be keys. `pypi-remote-cache` is only a name."""
    parts = (part for path in _URL_PATH.findall(urls) for part in path.split("/"))
    return [
        part
        for part in filter(_LIKE_A_TOKEN.fullmatch, parts)
        if not all(map(_PLAIN_WORD.fullmatch, re.split(r"[-_.]", part)))
    ]


def has_secret(urls: str) -> bool:
    """Whether a URL has a login, a query, or a token in its path."""
    return bool(re.search(r"://([^/\s]*@|\S*\?)", urls) or tokens_in_paths(urls))


def secrets_in_urls(text: str) -> Iterator[str]:
    """All in these URLs that is worth hiding, as written and decoded as a server sees it."""
    for login, path, query in _HTTP_URL.findall(text):
        user, _, password = login.partition(":")
        parts = [password or user, *filter(_LIKE_A_TOKEN.fullmatch, path.split("/"))]
        parts += (pair.split("=", 1)[-1] for pair in re.split(r"[?&#]", query))
        yield from (*parts, *map(unquote, parts))
        if login:  # as it is sent in the Authorization header
            yield b64encode(unquote(f"{user}:{password}").encode()).decode().rstrip("=")


def split_login(url: str) -> tuple[str, str, str]:
    """What comes before a URL's password, that password as it is written, and the rest.

    A token may stand in the user name's place. A URL with no login is given an empty password.
    """
    scheme, _, rest = url.partition("://")
    login = found[0] if (found := re.match(r"[^/\s]*(?=@)", rest)) else ""
    user, _, password = login.partition(":")
    if not login:
        return f"{scheme}://__token__:", "", f"@{rest}"
    if password in ("", "x-oauth-basic"):
        return f"{scheme}://", user, rest[len(user) :]
    return f"{scheme}://{user}:", password, rest[len(login) :]


def is_loopback(host: str) -> bool:
    return bool(re.fullmatch(r"localhost|::1|127(\.\d+){3}", host))


def proxy_for(scheme: str, host: str, port: int, env: Mapping[str, str]) -> str | None:
    """The proxy's URL, which may hold a password, or None for a direct connection."""
    proxy = _setting(env, f"{scheme}_proxy") or _setting(env, "all_proxy")
    if not proxy or is_loopback(host) or _is_exempt(host, port, _setting(env, "no_proxy")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _setting(env: Mapping[str, str], name: str) -> str:
    return (env.get(name) or env.get(name.upper(), "")).strip()


def _is_exempt(host: str, port: int, no_proxy: str) -> bool:
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    entries = re.split(r"[\s,]+", no_proxy)
    for entry in entries:
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False):
                return True
    names = ",".join(entry.removeprefix("*.") for entry in entries)
    return "*" in entries or bool(proxy_bypass_environment(f"{host}:{port}", {"no": names}))
