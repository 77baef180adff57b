"""The page's routes, on a `Pile`. All lie under the secret."""

import tempfile
from functools import partial
from pathlib import Path

from flask import Blueprint, Flask, Response, abort, request

from fsl_jax.labelling import Pile
from fsl_jax.reports.text import printable
from fsl_jax.web import guard
from fsl_jax.web.pages import LOOK, thumbnail
from fsl_jax.web.work import Json, Listing, Screen, Work, apply_once, page_state

SMALL, LARGE = 192, 768  # pixels
MOST_BYTES = 2**23  # of a request
# Windows takes these from its registry, where a script may be plain text.
TYPES = {
    ".html": "text/html",
    ".js": "text/javascript",
    ".css": "text/css",
    ".svg": "image/svg+xml",
}
FILES = {path.name: path for path in [LOOK, *Path(__file__).with_name("static").iterdir()]}
DOWNLOAD = {"Content-Disposition": "attachment"}


def make_app(work: Work) -> Flask:
    app = guard.guarded_app(MOST_BYTES)
    app.before_request(partial(guard.refuse_others, work.secret))
    app.register_blueprint(_routes(work), url_prefix=f"/{work.secret}")
    return app


def _routes(work: Work) -> Blueprint:
    routes = Blueprint("page", __name__)

    def pile() -> Pile:
        return work.pile or abort(409, "the images are still being embedded")

    @routes.get("/")
    @routes.get("/static/<name>")
    def page(name: str = "index.html") -> Response:
        path = FILES.get(name) or abort(404, "there is no such file")
        return Response(path.read_bytes(), mimetype=TYPES[path.suffix])

    @routes.post("/state")
    def state() -> Json:
        _, tab, screen = _asked()
        with work.lock:
            return {"state": page_state(work, work.tabs[tab], screen)}

    @routes.post("/change")
    def change() -> tuple[Json, int]:
        body, tab, screen = _asked()
        if not (isinstance(body.get("id"), int) and isinstance(body.get("act"), dict)):
            abort(400, "a change has an act, and a number as its id")
        with work.lock:
            status, message, reopened = apply_once(pile(), work.tabs[tab], body["id"], body["act"])
            if screen.listing:  # or the list would change again under the user's eyes
                pile().wait_for_guesses()
            reply = {"message" if status == 200 else "error": printable(message)}
            state = page_state(work, work.tabs[tab], screen)
        return reply | {"reopened": reopened, "state": state}, status

    @routes.get("/image/<int:number>")
    def image(number: int) -> Response:
        if number >= len(pile().files):
            abort(404, "there is no such image")
        content = thumbnail(pile().files[number], LARGE if "large" in request.args else SMALL)
        headers = {"Cache-Control": "private, max-age=3600"}
        return Response(content, mimetype="image/jpeg", headers=headers)

    @routes.get("/all-labels.csv")
    def export() -> Response:
        with work.lock:
            content = pile().as_csv().encode("utf-8-sig")  # Excel needs the mark
        return Response(content, mimetype="text/csv", headers=DOWNLOAD)

    @routes.get("/classifier.safetensors")
    def classifier() -> Response:
        with work.lock, tempfile.TemporaryDirectory() as scratch:
            pile().classifier().save(path := Path(scratch, "classifier.safetensors"))
            return Response(
                path.read_bytes(), mimetype="application/octet-stream", headers=DOWNLOAD
            )

    return routes


def _asked() -> tuple[Json, str, Screen]:
    """The request's body, the name of its tab, and what that tab shows."""
    match body := request.get_json():
        case {"tab": str(tab), "watched": [*watched]} if all(isinstance(n, int) for n in watched):
            match body.get("listing"):
                case None:
                    return body, tab, Screen(watched)
                case {"label": str() | None as label, "place": int(place), "start": int(start)}:
                    return body, tab, Screen(watched, Listing(label, place, start))
    abort(400, "a request names its tab, the images that it watches, and any listing")
