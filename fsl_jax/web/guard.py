"""The page is for the browser that has its secret address, and for no other site open in it."""

import secrets

from flask import Response, abort, request

HOSTS = ("127.0.0.1", "localhost")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def refuse_others(secret: str) -> None:
    """The secret is a part of the path. A cookie would go to every port of this machine."""
    host = request.headers.get("Host", "")
    if host.partition(":")[0].lower() not in HOSTS:  # a site can point its own name at 127.0.0.1
        abort(403, "this page answers only at 127.0.0.1 and localhost")
    given, _, rest = request.path[1:].partition("/")
    if not secrets.compare_digest(given.encode(errors="replace"), secret.encode()):
        abort(403, "open the whole address that the command printed when it last started")
    own_origin = request.headers.get("Origin", f"http://{host}") == f"http://{host}"
    own_site = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
    followed_a_link = not rest and request.headers.get("Sec-Fetch-Dest") == "document"
    if not (own_origin and (own_site or followed_a_link)):
        abort(403, "this page answers no other site")


def with_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
