"""The page's routes, on a `Pile`. All lie under the secret."""

import tempfile
from functools import partial
from pathlib import Path

from flask import Blueprint, Flask, Response, abort, request

from fsl_jax.labelling import OutOfDateError, Pile
from fsl_jax.reports.text import printable
from fsl_jax.web import guard
from fsl_jax.web.pages import LOOK, thumbnail
from fsl_jax.web.work import Json, Work, apply_once, page_state, shown

A_PAGE = 60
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

    @routes.get("/state")
    def state() -> Json:
        """With the entry of the `image` that the tab shows, which may have left the queue."""
        with work.lock:
            found, number = page_state(work), request.args.get("image", -1, int)
            if work.pile and 0 <= number < len(work.pile.files):
                found["current"] = shown(work.pile.entry(number))
            return found

    @routes.post("/change")
    def change() -> tuple[Json, int]:
        if not isinstance(body := request.get_json(), dict):
            abort(400, "a request is an object")
        with work.lock:
            try:
                return {"changed": apply_once(work, pile(), body), "state": page_state(work)}, 200
            except OutOfDateError as error:
                return {"error": printable(str(error)), "state": page_state(work)}, 409

    @routes.get("/class")
    def members() -> Json:
        """Without a `label`, the skipped images."""
        label, start = request.args.get("label"), max(0, request.args.get("start", 0, int))
        with work.lock:
            entries = pile().skipped() if label is None else pile().of_class(label)
        start = min(start, max(0, len(entries) - 1) // A_PAGE * A_PAGE)
        listed = [shown(entry) for entry in entries[start : start + A_PAGE]]
        return {"entries": listed, "start": start, "total": len(entries), "page": A_PAGE}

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
