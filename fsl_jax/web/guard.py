"""Whom the page and the service answer. No other site that is open in the browser reaches them."""

import re
import secrets

from flask import Flask, Response, abort, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import HTTPException, Unauthorized

from fsl_jax.errors import InputError
from fsl_jax.reports.text import printable

LOOPBACK = "127.0.0.1"
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def guarded_app(most_bytes: int) -> Flask:
    """An app with no routes yet, whose errors are JSON with their cause."""
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = most_bytes
    app.after_request(_with_headers)
    app.register_error_handler(InputError, lambda error: ({"error": printable(str(error))}, 400))
    app.register_error_handler(HTTPException, as_json)
    return app


def refuse_other_sites(own_host: str = LOOPBACK, allows_links: bool = False) -> None:
    """For a server on loopback. A site can point a name of its own at that address."""
    host = request.headers.get("Host", "")
    if re.sub(r":\d+$", "", host).strip("[]").lower() not in (own_host, "localhost"):
        abort(403, f"this server answers only at {own_host} and localhost")
    own_origin = request.headers.get("Origin", f"http://{host}") == f"http://{host}"
    own_site = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
    followed_a_link = allows_links and request.headers.get("Sec-Fetch-Dest") == "document"
    if not (own_origin and (own_site or followed_a_link)):
        abort(403, "this server answers no other site")


def refuse_others(secret: str) -> None:
    """The page's secret is a part of the path. A cookie would go to every port of this machine."""
    given, _, rest = request.path[1:].partition("/")
    refuse_other_sites(allows_links=not rest)
    if not _is_same(given, secret):
        abort(403, "open the whole address that the command printed when it last started")


def require_token(token: str) -> None:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not _is_same(given.strip(), token):
        cause = "send the server's FSL_JAX_TOKEN, as `Authorization: Bearer TOKEN`"
        raise Unauthorized(cause, www_authenticate=WWWAuthenticate("bearer"))


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))


def as_json(error: HTTPException) -> tuple[dict[str, str | None], int, dict[str, str]]:
    headers = {name: value for name, value in error.get_headers() if name != "Content-Type"}
    return {"error": error.description}, error.code or 500, headers


def _with_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
