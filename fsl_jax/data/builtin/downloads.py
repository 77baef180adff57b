"""The one downloader. It alone decides whether a file can be reached."""

import hashlib
import os
import re
from pathlib import Path

from fsl_jax.errors import InputError
from fsl_jax.system.files import write_atomically

TIMEOUT_SECONDS = (10, 30)  # for a connection, and for each silence after it
TRIES = 3
BACKOFF_SECONDS = 0.5
BUSY = (408, 429, 500, 502, 503, 504)


class UnreachableError(InputError):
    """The server could not be reached, or would not give the file."""


def location(variable: str, official_url: str) -> Path | str:
    """The folder or URL prefix that this environment variable names, or else the official one."""
    place = os.environ.get(variable) or official_url
    is_url = place.startswith(("http://", "https://"))
    return place.rstrip("/") + "/" if is_url else Path(place).expanduser()


def fetch(url: str, size: int, sha256: str, target: Path, how_to_supply: str) -> Path:
    """`target`, which is downloaded if it is missing."""
    try:
        if not target.exists():
            download(url, size, sha256, target)
    except UnreachableError as error:
        raise UnreachableError(f"{error}. {how_to_supply}") from error
    return target


def download(url: str, size: int, sha256: str, target: Path) -> None:
    """`target` appears only once its checksum is right."""
    content = _get(url, size)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise InputError(f"{without_passwords(url)} has the wrong checksum, so it was not kept")
    write_atomically(target, content)


def without_passwords(text: str) -> str:
    """
    >>> without_passwords("no route to http://me:s@cret@proxy:8080/x")
    'no route to http://proxy:8080/x'
    """
    return re.sub(r"(?<=://)\S*@", "", text)


def _get(url: str, size: int) -> bytes:
    """Requests reads the user's proxies and certificates from the environment."""
    import requests
    from urllib3 import Retry

    # Mounted on a session, it would not try again after a stall in the middle of the file.
    retry = Retry(TRIES, backoff_factor=BACKOFF_SECONDS, status_forcelist=BUSY)
    while retry.total:
        retry.sleep()
        retry = retry.increment()
        try:
            with requests.get(url, timeout=TIMEOUT_SECONDS, stream=True) as reply:
                if reply.ok:  # a byte more shows that it is not the file, however long it goes on
                    return reply.raw.read(size + 1, decode_content=True)
        except Exception as error:  # Requests' errors, urllib3's, and others from an odd proxy
            cause = _first_cause(error)
            continue
        cause = f"the server answered {reply.status_code}"
        if not retry.is_retry("GET", reply.status_code):
            break
    # Not chained: the original may hold a proxy's password.
    raise UnreachableError(without_passwords(f"cannot reach {url}: {cause}"))


def _first_cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    if isinstance(error, OSError):
        return error.strerror or str(error)
    return type(error).__name__  # a parser's message quotes the address in pieces
