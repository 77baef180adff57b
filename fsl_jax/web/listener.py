"""Serving an app on a socket, with a thread for each request."""

import errno
import ipaddress
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from werkzeug.serving import WSGIRequestHandler, make_server

from fsl_jax.errors import InputError
from fsl_jax.naming import argument
from fsl_jax.settings import require_range


class _Quiet(WSGIRequestHandler):
    timeout = 15  # seconds of silence, after which a client no longer holds a thread

    def log(self, *arguments: object) -> None:  # type: ignore[override]
        """A line for each request would bury the warnings."""


def bound(host: str, port: int) -> socket.socket:
    require_range("port", port, 0, 65535)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
    except (OSError, TypeError, UnicodeError) as error:
        is_taken = getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES)
        cause = os.strerror(error.errno) if is_taken else "it is no address of this machine"  # type: ignore[union-attr,arg-type]
        raise InputError(
            f"cannot listen on port {port} of {host}: {cause}; "
            f"choose another {argument('port' if is_taken else 'host')}"
        ) from error


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


@contextmanager
def listening(app: Any, listener: socket.socket, finish: bool = False) -> Iterator[str]:
    """Gives the address. With `finish`, its end waits for the requests in hand."""
    host, port = listener.getsockname()[:2]
    server: Any = make_server(host, port, app, True, 1, _Quiet, fd=listener.fileno())
    server.daemon_threads = not finish
    listener.close()  # the server has a copy, and new clients are refused once it closes that
    (thread := threading.Thread(target=server.serve_forever, daemon=True)).start()
    try:
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        server.shutdown()
        thread.join()
