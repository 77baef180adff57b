"""Serving the page on loopback, and opening it in a browser."""

import os
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from werkzeug import Request, Response
from werkzeug.utils import redirect

from fsl_jax.web.app import make_app
from fsl_jax.web.guard import LOOPBACK
from fsl_jax.web.listener import bound, listening
from fsl_jax.web.work import Work

CONNECTIONS, ESTABLISHED = Path("/proc/net/tcp"), "01"


@contextmanager
def serving(work: Work, port: int = 0) -> Iterator[str]:
    """Gives the page's address. Port 0 is any free one."""
    with bound(LOOPBACK, port) as listener, listening(make_app(work), listener) as site:
        yield f"{site}/{work.secret}/"


@contextmanager
def shown_in_browser(address: str) -> Iterator[None]:
    """Others can read a browser's arguments, so it gets a ticket: good once, and for this user.

    A file that held the address would be out of sight for a browser in a Snap, or outside WSL.
    """
    ticket, unused = "/" + secrets.token_urlsafe(24), threading.Lock()

    @Request.application
    def door(request: Request) -> Response:
        has_ticket = secrets.compare_digest(request.path.encode(), ticket.encode())
        if has_ticket and _is_from_this_user(request) and unused.acquire(blocking=False):
            return redirect(address)
        return Response("Open the address that the command printed.", 403)

    has_screen = sys.platform in ("win32", "darwin") or {"DISPLAY", "WAYLAND_DISPLAY"} & {
        *os.environ
    }
    with bound(LOOPBACK, 0) as listener, listening(door, listener) as site:
        if has_screen:  # otherwise Python would start a text browser, which cannot run the page
            threading.Thread(target=webbrowser.open, args=[site + ticket], daemon=True).start()
        yield


def _is_from_this_user(request: Request) -> bool:
    """Linux lists each connection's owner. Root counts, since it relays for WSL's browser."""
    if sys.platform != "linux":  # macOS and Windows keep the address out of others' sight
        return True
    connection = request.environ["werkzeug.socket"]
    ends = [
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
        for host, port in (connection.getpeername(), connection.getsockname())
    ]
    rows = map(str.split, CONNECTIONS.read_text().splitlines())
    return any(row[1:4] == [*ends, ESTABLISHED] and int(row[7]) in (0, os.getuid()) for row in rows)
