"""The page's routes, on a `Pile`."""

import secrets
import threading
from dataclasses import dataclass, field
from typing import Any

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from fsl_jax.errors import InputError
from fsl_jax.labelling.pile import Entry, Pile
from fsl_jax.reports.page import LOOK, thumbnail
from fsl_jax.reports.text import printable
from fsl_jax.web import guard

QUEUE, A_PAGE = 9, 60
SMALL, LARGE = 192, 768  # pixels
MOST_BYTES = 2**20  # of a request


@dataclass
class Work:
    """`pile` is None while the pool is embedded. `edition` tells a page left from another start."""

    model: str = ""
    labels: str = ""
    pile: Pile | None = None
    done: int = 0
    total: int = 0
    edition: str = field(default_factory=lambda: secrets.token_hex(8))
    lock: threading.Lock = field(default_factory=threading.Lock)


def make_app(work: Work) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MOST_BYTES
    app.before_request(guard.refuse_other_sites)
    app.after_request(guard.with_headers)
    app.register_error_handler(InputError, lambda error: ({"error": printable(str(error))}, 400))
    app.register_error_handler(HTTPException, lambda e: ({"error": e.description}, e.code))

    def pile() -> Pile:
        return work.pile or abort(409, "the images are still being embedded")

    def posted() -> dict[str, Any]:
        body = request.get_json()
        if not isinstance(body, dict) or body.get("edition") != work.edition:
            abort(409, "the command was started again; reload the page")
        return body

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/look.css")
    def look() -> Response:
        return Response(LOOK.read_bytes(), mimetype="text/css")

    @app.get("/state")
    def state() -> dict[str, Any]:
        with work.lock:
            return state_of(work)

    @app.post("/answer")
    def answer() -> dict[str, Any]:
        match posted():
            case {"numbers": [_, *_] as numbers, "label": str(label)} if all(
                type(number) is int for number in numbers
            ):
                with work.lock:
                    pile().answer(dict.fromkeys(numbers, label))
                    return state_of(work)
        abort(400, "an answer is a list of image numbers and a label")

    @app.post("/undo")
    def undo() -> dict[str, Any]:
        posted()
        with work.lock:
            undone = [_shown(pile().entry(number)) for number in pile().undo()[:1]]
            return state_of(work) | {"undone": undone}

    @app.get("/class")
    def members() -> dict[str, Any]:
        start = max(0, request.args.get("start", 0, int))
        with work.lock:
            entries = pile().of_class(request.args["label"])
        shown = [_shown(entry) for entry in entries[start : start + A_PAGE]]
        return {"entries": shown, "total": len(entries), "page": A_PAGE}

    @app.get("/image/<int:number>")
    def image(number: int) -> Response:
        if number >= len(pile().files):
            abort(404, "there is no such image")
        content = thumbnail(pile().files[number], LARGE if "large" in request.args else SMALL)
        lasting = request.args.get("edition") == work.edition
        headers = {"Cache-Control": "private, max-age=3600"} if lasting else {}
        return Response(content, mimetype="image/jpeg", headers=headers)

    @app.get("/all-labels.csv")
    def export() -> Response:
        with work.lock:
            content = pile().as_csv().encode("utf-8-sig")  # Excel needs the mark
        return Response(content, mimetype="text/csv", headers={"Content-Disposition": "attachment"})

    return app


def state_of(work: Work) -> dict[str, Any]:
    about = {"edition": work.edition, "model": work.model, "labels": work.labels}
    if (pile := work.pile) is None:
        return about | {"embedding": {"done": work.done, "total": work.total}}
    return about | {
        "images": len(pile.files),
        "classes": [
            {"label": label, "user": by_user, "model": by_model}
            for label, (by_user, by_model) in pile.counts().items()
        ],
        "accuracy": pile.estimated_accuracy(),
        "queue": [_shown(entry) for entry in pile.most_useful(QUEUE)],
        "can_undo": pile.can_undo,
    }


def _shown(entry: Entry) -> dict[str, Any]:
    return entry._asdict() | {"path": printable(entry.path)}
