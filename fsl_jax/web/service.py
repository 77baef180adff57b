"""`fsl-jax serve`: one image's bytes in, and one row of JSON out."""

import io
import json
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flask import Flask, abort, request
from PIL import Image
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound, RequestEntityTooLarge

from fsl_jax import __version__
from fsl_jax.data.images.opening import ImageFile, UnreadableImageError, pixels_in
from fsl_jax.errors import InputError
from fsl_jax.web import guard
from fsl_jax.web.batcher import Batcher, Rows
from fsl_jax.web.listener import bound, is_loopback, listening

MOST_BYTES, MOST_PIXELS = 32 * 2**20, 64_000_000  # of one image
MOST_IN_HAND = 64  # requests, from their first byte to their answer
FEWEST_LETTERS = 16  # of a token
IMAGE_NAME = "<bytes>"
SEND_BYTES = "send the image's own bytes, as curl --data-binary @FILE does"
ICON_SIGNATURE = b"\0\0\1\0"
OPENAPI = Path(__file__).with_name("openapi.json")


class Served(NamedTuple):
    """A model's `rows`, the name of their `schema` in `OPENAPI`, and the heights and widths of
    images to warm it with.
    """

    schema: str
    rows: Rows
    shapes: Sequence[Sequence[int]] = ((256, 256),)


@contextmanager
def answering(load: Callable[[], Served], host: str, port: int, token: str) -> Iterator[str]:
    """Gives the address once the model is warm. At its end it finishes the requests in hand."""
    with bound(host, port) as listener:
        if (token or not is_loopback(listener)) and len(token) < FEWEST_LETTERS:
            raise InputError(
                f"set FSL_JAX_TOKEN to a secret of at least {FEWEST_LETTERS} characters, which "
                "clients send as `Authorization: Bearer TOKEN`; only on loopback may it be unset"
            )
        _warm(served := load())
        own_host = listener.getsockname()[0] if is_loopback(listener) else None
        with listening(make_service(served, token, own_host), listener, finish=True) as address:
            yield address


def make_service(served: Served, token: str, own_host: str | None) -> Flask:
    """On loopback, `own_host` is its address. Elsewhere it can go by any name."""
    app, batcher = guard.guarded_app(MOST_BYTES + 1), Batcher(served.rows)
    app.json.sort_keys = False  # type: ignore[attr-defined]
    if own_host:
        app.before_request(partial(guard.refuse_other_sites, own_host))
    if token:
        app.before_request(partial(guard.require_token, token))
    places = threading.BoundedSemaphore(MOST_IN_HAND)

    @app.post("/predict")
    def predict() -> Any:
        if not places.acquire(blocking=False):
            cause = f"{MOST_IN_HAND} requests are waiting already; try again soon"
            return {"error": cause}, 503, {"Retry-After": "1"}
        try:
            return batcher.row_for(_sent_image())
        except UnreadableImageError as error:
            abort(400, f"{error}; {SEND_BYTES}")
        finally:
            places.release()

    for stock in (NotFound, MethodNotAllowed):
        app.register_error_handler(stock, _with_directions)

    @app.get("/health")
    def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/openapi.json")
    def description() -> dict[str, Any]:
        described = json.loads(OPENAPI.read_text().replace("ROW", served.schema))
        described["info"]["version"] = __version__
        return described | {"security": [{"token": []}] if token else []}

    return app


def _with_directions(error: HTTPException) -> Any:
    error.description = "POST an image's bytes to /predict, or GET /health or /openapi.json"
    return guard.as_json(error)


def _sent_image() -> ImageFile:
    if request.mimetype.startswith("multipart/"):
        abort(400, f"{SEND_BYTES}, and not a form")
    if request.args:
        abort(400, "/predict takes no parameters; its settings are those of the saved file")
    too_large = f"an image may have {MOST_BYTES >> 20} MiB and {MOST_PIXELS:,} pixels at most"
    try:
        content = request.get_data(cache=False)
    except RequestEntityTooLarge:
        abort(413, too_large)
    if len(content) > MOST_BYTES:  # a body of no stated length is cut off just past the limit
        abort(413, too_large)
    if not content:
        abort(400, "the request has no body; send the bytes of one image")
    if content.startswith(ICON_SIGNATURE):
        abort(400, "an icon's size is unknown until it is decoded; send it as a PNG")
    if (pixels := pixels_in(image := ImageFile.in_memory(IMAGE_NAME, content))) > MOST_PIXELS:
        abort(413, f"{too_large}, and this one has {pixels:,}")
    return image


def _warm(served: Served) -> None:
    """It compiles what a lone image takes, and what a batch does."""
    for height, width in served.shapes:
        noise, content = np.random.default_rng(0).bytes(height * width * 3), io.BytesIO()
        Image.frombytes("RGB", (width, height), noise).save(content, "BMP")
        with warnings.catch_warnings(action="ignore"):  # noise is no drawing
            for count in (1, 3):
                list(served.rows([ImageFile.in_memory(IMAGE_NAME, content.getvalue())] * count))
