"""Downloads a URL as any program in the sandbox would, through its proxy, and saves it to read."""

import codecs
import gzip
import http.client
import re
import ssl
import warnings
from itertools import chain
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.request import Request, urlopen

from dshd.tools.guest.documents import PDF, is_notebook
from dshd.tools.text import LONGEST_LINE
from dshd.wire.errors import DshdError

_LARGEST = 20 << 20  # bytes
_HEADERS = {"User-Agent": "dshd", "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8"}
# A line that `read` shows whole. It ends at a word if it can.
_LINE = re.compile(f".{{1,{LONGEST_LINE - 1}}}(?:$|[ ,])|.{{{LONGEST_LINE}}}")


def download(url: str, path: str, certificates: str) -> str:
    """Save the page at `path`, as Markdown if it is HTML. Gives the URL after any redirects."""
    tls = ssl.create_default_context()
    if not ssl.get_default_verify_paths().cafile:  # many small images have none
        tls.load_verify_locations(cadata=certificates)
    try:
        with urlopen(Request(url, headers=_HEADERS), context=tls) as response:
            zipped = response.headers["content-encoding"] == "gzip"
            content = (gzip.GzipFile(fileobj=response) if zipped else response).read(_LARGEST + 1)
            if len(content) > _LARGEST:
                raise DshdError(f"{url} is over {_LARGEST >> 20} MiB.", "Download it with bash.")
            if response.length:
                raise DshdError(f"The server hung up before the end of {url}.")
    except HTTPError as error:
        raise DshdError(f"{url} answered {error.code} {error.reason}.") from error
    except (OSError, ValueError, EOFError, http.client.HTTPException) as error:
        why = error.reason if isinstance(error, URLError) else error
        raise DshdError(f"{url} cannot be fetched: {why}") from error

    kind, charset = response.headers.get_content_type(), response.headers.get_content_charset()
    is_text = kind.startswith("text/") or kind.endswith(("json", "xml", "javascript"))
    if kind in ("text/html", "application/xhtml+xml"):
        content = _folded(_markdown(content, charset, response.url))
    elif is_text and not (is_notebook(path) or content.startswith(PDF)):
        content = _folded(content.decode(_known(charset), "replace"))
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(content)
    return str(response.url)


def _known(charset: str | None) -> str:
    try:
        return codecs.lookup(charset or "utf-8").name
    except LookupError:
        return "utf-8"


def _markdown(html: bytes, charset: str | None, url: str) -> str:
    warnings.simplefilter("ignore")  # that bs4's optional CSS library is missing
    from dshd.tools.guest.markup import as_markdown  # its libraries are slow to compile

    return as_markdown(html, charset, url)


def _folded(text: str) -> bytes:
    """The text with no line so long that `read` would cut it."""
    parts = (_LINE.findall(line) or [""] for line in text.split("\n"))
    return "\n".join(chain.from_iterable(parts)).encode(errors="replace")
