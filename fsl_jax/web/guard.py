"""The page is for this machine's browser alone, and for no other site open in it."""

from flask import Response, abort, request

HOSTS = ("127.0.0.1", "localhost")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def refuse_other_sites() -> None:
    """A site can point a name of its own at 127.0.0.1, so the name is checked too."""
    host = request.headers.get("Host", "")
    if host.partition(":")[0].lower() not in HOSTS:
        abort(403, "this page answers only at 127.0.0.1 and localhost")
    own_origin = request.headers.get("Origin", f"http://{host}") == f"http://{host}"
    own_site = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
    followed_a_link = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
    if not (own_origin and (own_site or followed_a_link)):
        abort(403, "this page answers no other site")


def with_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
