"""One self-contained HTML page of predictions, by label, the least confident first."""

import base64
import html
import io
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fsl_jax.data.images import ImageFile, UnreadableImageError, open_image
from fsl_jax.labelling.predictions import Prediction
from fsl_jax.reports.text import NONE_OF_THESE, chance, printable

LOOK = Path(__file__).parent / "look.css"
QUERY_PIXELS, EXAMPLE_PIXELS = 128, 48
DOUBTFUL = 0.8
HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>fsl-jax predictions</title>
<style>
main { display: flex; flex-wrap: wrap; gap: 0 1.5rem }
section { max-width: 100% }
section > div { display: flex; flex-wrap: wrap; gap: .5rem }
.card { width: 9.5rem }
.nearest { display: flex; gap: .2rem; margin-top: .25rem }
.nearest span { aspect-ratio: 1; background: center / contain no-repeat; width: 30% }
"""


class Row(NamedTuple):
    """`prediction` lists the runner-up too. `nearest` are examples, each with its class."""

    query: ImageFile
    prediction: Prediction
    nearest: Sequence[tuple[str, ImageFile]]


def render(rows: Sequence[Row], model: str, unfinished: int = 0) -> str:
    # An example recurs in many cards, so its picture is stored once, as a CSS class.
    numbers: dict[ImageFile, int] = {}
    groups: dict[str | None, list[str]] = {}
    for row in sorted(rows, key=lambda row: row.prediction.confidence or 0):
        groups.setdefault(row.prediction.label, []).append(_card(row, numbers))
    sections = [
        f"<section><h2>{NONE_OF_THESE if label is None else _text(label)} "
        f"<small>{len(groups[label]):,}</small></h2>\n<div>{''.join(groups[label])}</div></section>\n"
        for label in sorted(groups, key=lambda label: (label is not None, label))
    ]
    styles = [
        f".p{number} {{ background-image: url({_inline(file, EXAMPLE_PIXELS)}) !important }}\n"
        for file, number in numbers.items()
    ]
    partial = f' <b class="doubt">{unfinished:,} more have no label.</b>'
    return (
        f"{HEAD}{LOOK.read_text()}{''.join(styles)}</style>\n<h1>Predictions</h1>\n"
        f'<p class="faint">{len(rows):,} images, labelled by the model {_text(model)}, the least '
        f"confident first. Under each are its nearest examples.{partial if unfinished else ''}\n"
        f"<main>{''.join(sections)}</main></html>\n"
    )


def thumbnail(file: ImageFile, pixels: int) -> bytes:
    image, content = open_image(file), io.BytesIO()
    image.thumbnail((pixels, pixels))
    image.save(content, "JPEG", quality=85)
    return content.getvalue()


def _card(row: Row, numbers: dict[ImageFile, int]) -> str:
    answer, path = row.prediction, _text(row.query.name)
    confidence = answer.confidence or 0
    lines = [f"score {chance(answer.score, 2)}"]
    others = answer.top[answer.label is not None :]
    lines += [
        f"{'nearest' if answer.label is None else 'runner-up'}: {name}" for name, _ in others[:1]
    ]
    details = "".join(f'<small class="line" title="{_text(s)}">{_text(s)}</small>' for s in lines)
    examples = "".join(
        f'<span class="p{numbers.setdefault(file, len(numbers))}" role="img" '
        f'title="{_text(name)}: {_text(file.name)}"></span>'
        for name, file in row.nearest
    )
    style = "doubt" if confidence < DOUBTFUL else ""
    stated = f'<b class="{style}">confidence {chance(confidence, 2)}</b>'
    return (
        f'<figure class="card" title="{path}">'
        f'<img src="{_inline(row.query, QUERY_PIXELS)}" alt="{path}">'
        f'<small class="line">{_text(Path(row.query.name).name)}</small>'
        f"{'' if answer.label is None else stated}{details}"
        f'<div class="nearest">{examples}</div></figure>\n'
    )


def _text(text: str) -> str:
    return html.escape(printable(text))


def _inline(file: ImageFile, pixels: int) -> str:
    try:
        return "data:image/jpeg;base64," + base64.b64encode(thumbnail(file, pixels)).decode()
    except UnreadableImageError:  # it has gone since it was embedded
        return "data:,"
