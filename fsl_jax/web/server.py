"""Serving the page on loopback, from a thread."""

import os
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from werkzeug.serving import WSGIRequestHandler, make_server

from fsl_jax.errors import InputError
from fsl_jax.naming import argument
from fsl_jax.settings import require_range
from fsl_jax.web.app import make_app
from fsl_jax.web.work import Work

LOOPBACK = "127.0.0.1"


class _Quiet(WSGIRequestHandler):
    def log(self, *arguments: object) -> None:  # type: ignore[override]
        """A line for each thumbnail would bury the warnings."""


@contextmanager
def serving(work: Work, port: int = 0) -> Iterator[str]:
    """Gives the page's address. Port 0 is any free one."""
    require_range("port", port, 0, 65535)
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        cause = f"cannot listen on port {port}: {error.strerror}"
        raise InputError(f"{cause}; choose another {argument('port')}") from error
    with listener:
        app, port = make_app(work), listener.getsockname()[1]
        server = make_server(LOOPBACK, port, app, True, 1, _Quiet, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{LOOPBACK}:{port}/{work.secret}/"
        finally:
            server.shutdown()


@contextmanager
def shown_in_browser(address: str) -> Iterator[None]:
    """Through a private file, since any user of the machine can read a browser's arguments."""
    has_screen = sys.platform in ("win32", "darwin") or {"DISPLAY", "WAYLAND_DISPLAY"} & {
        *os.environ
    }
    with tempfile.TemporaryDirectory() as folder:
        door = Path(folder, "fsl-jax.html")
        door.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={address}">')
        if has_screen:  # otherwise Python would start a text browser, which cannot run the page
            threading.Thread(target=webbrowser.open, args=[door.as_uri()], daemon=True).start()
        yield
