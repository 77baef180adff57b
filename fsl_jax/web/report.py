"""One self-contained HTML page of predictions, by label, the least confident first."""

import base64
import html
import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from fsl_jax import Prediction
from fsl_jax.data.images.reading import ImageFile, UnreadableImageError, open_image
from fsl_jax.data.sources.locating import find_file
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

Marker = Callable[[Image.Image], Image.Image] | None


class ReportRow(NamedTuple):
    """`prediction` lists the runner-up and the nearest examples too."""

    query: ImageFile
    prediction: Prediction


def render(rows: Sequence[ReportRow], model: str, unfinished: int = 0) -> str:
    # An example recurs in many cards, so its picture is stored once, as a CSS class.
    numbers: dict[str, int] = {}
    groups: dict[str | None, list[str]] = {}
    for row in sorted(rows, key=lambda row: row.prediction.confidence or 0):
        groups.setdefault(row.prediction.label, []).append(_card(row, numbers))
    sections = [
        f"<section><h2>{NONE_OF_THESE if label is None else as_html(label)} "
        f"<small>{len(groups[label]):,}</small></h2>\n<div>{''.join(groups[label])}</div></section>\n"
        for label in sorted(groups, key=lambda label: (label is not None, label))
    ]
    locate = find_file()
    styles = [
        f".p{number} {{ background-image: url({inline(file, EXAMPLE_PIXELS)}) !important }}\n"
        for path, number in numbers.items()
        for file in [locate(Path(path))]
    ]
    rest = f' <b class="doubt">{unfinished:,} more have no label.</b>'
    return (
        f"{HEAD}{LOOK.read_text()}{''.join(styles)}</style>\n<h1>Predictions</h1>\n"
        f'<p class="faint">{len(rows):,} images, labelled by the model {as_html(model)}, the least '
        f"confident first. Under each are its nearest examples.{rest if unfinished else ''}\n"
        f"<main>{''.join(sections)}</main></html>\n"
    )


def thumbnail(file: ImageFile, pixels: int, mark: Marker = None) -> bytes:
    image, content = open_image(file), io.BytesIO()
    image.thumbnail((pixels, pixels))
    (mark(image) if mark else image).save(content, "JPEG", quality=85)
    return content.getvalue()


def tinted(image: Image.Image, strength: np.ndarray) -> Image.Image:
    """`strength` spans the image. At 0 it is clear, and towards 1 it goes through yellow to red."""
    shades = Image.fromarray(np.rint(255 * strength.clip(0, 1)).astype(np.uint8))
    shades = shades.resize(image.size, Image.Resampling.BILINEAR)
    colour = ImageOps.colorize(shades, "#ffe000", "#f00020")
    return Image.composite(colour, image.convert("RGB"), shades.point(lambda v: min(1.5 * v, 170)))


def _boxed(image: Image.Image, region: Sequence[float]) -> Image.Image:
    image = image.convert("RGB")
    box = [share * side for share, side in zip(region, image.size * 2, strict=True)]
    for colour, width in [("black", 4), ("#ffe000", 2)]:
        ImageDraw.Draw(image).rectangle(box, outline=colour, width=width)
    return image


def _card(row: ReportRow, numbers: dict[str, int]) -> str:
    answer, path = row.prediction, as_html(row.query.name)
    confidence = answer.confidence or 0
    lines = [f"score {chance(answer.score, 2)}"]
    others = answer.top[answer.label is not None :]
    lines += [
        f"{'nearest' if answer.label is None else 'runner-up'}: {name}" for name, _ in others[:1]
    ]
    details = "".join(
        f'<small class="line" title="{as_html(s)}">{as_html(s)}</small>' for s in lines
    )
    examples = "".join(
        f'<span class="p{numbers.setdefault(file, len(numbers))}" role="img" '
        f'title="{as_html(name)}: {as_html(file)}"></span>'
        for name, file in answer.nearest
    )
    mark = partial(_boxed, region=answer.region) if answer.region else None
    style = "doubt" if confidence < DOUBTFUL else ""
    stated = f'<b class="{style}">confidence {chance(confidence, 2)}</b>'
    return (
        f'<figure class="card" title="{path}">'
        f'<img src="{inline(row.query, QUERY_PIXELS, mark)}" alt="{path}">'
        f'<small class="line">{as_html(Path(row.query.name).name)}</small>'
        f"{'' if answer.label is None or answer.confidence is None else stated}{details}"
        f'<div class="nearest">{examples}</div></figure>\n'
    )


def as_html(text: str) -> str:
    return html.escape(printable(text))


def inline(file: ImageFile, pixels: int, mark: Marker = None) -> str:
    try:
        return "data:image/jpeg;base64," + base64.b64encode(thumbnail(file, pixels, mark)).decode()
    except UnreadableImageError:  # it has gone since it was embedded
        return "data:,"
