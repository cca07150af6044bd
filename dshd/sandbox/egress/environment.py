"""What tells programs in the sandbox of the proxy, and of whom the host trusts."""

import re
import ssl
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dshd.config.network import CA_VARIABLES
from dshd.sandbox.build_settings import _pip_options as pip_options
from dshd.wire.errors import DshdError

PROXY_PORT = 31280
CA_FILE = "/dev/shm/.dshd-ca.pem"  # in no snapshot, and in no image made of the container

_URL = f"http://127.0.0.1:{PROXY_PORT}"
_OWN = "localhost,127.0.0.1,::1,0.0.0.0,sandbox"
_PROXIES = {"http_proxy": _URL, "https_proxy": _URL, "no_proxy": _OWN}
_BUNDLE_NAMES = (
    *CA_VARIABLES,
    *("PIP_CERT", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"),
)
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def variables(*, with_certificates: bool) -> dict[str, str]:
    proxies = _PROXIES | {name.upper(): value for name, value in _PROXIES.items()}
    yarn = {"YARN_HTTP_PROXY": _URL, "YARN_HTTPS_PROXY": _URL}  # from version 2, it reads no other
    return proxies | yarn | dict.fromkeys(_BUNDLE_NAMES if with_certificates else (), CA_FILE)


def certificates(env: Mapping[str, str]) -> bytes:
    """Those of the host's system and of every bundle that it names. A key beside them stays out."""
    system = ssl.get_default_verify_paths().openssl_cafile
    names = [system, *map(env.get, _BUNDLE_NAMES)]
    with suppress(DshdError):  # a broken pip.conf is no reason for a command not to run
        names.append(pip_options(env)["cert"])
    found: list[bytes] = []
    for path in dict.fromkeys(Path(name).resolve() for name in names if name):
        with suppress(OSError):
            found += _CERTIFICATE.findall(path.read_bytes()) if path.is_file() else ()
    return b"".join(certificate + b"\n" for certificate in dict.fromkeys(found))
