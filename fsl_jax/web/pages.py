"""The parts of an HTML report: a self-contained page of cards, with their pictures inside it."""

import base64
import html
import io
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from fsl_jax.data.images.opening import ImageFile, UnreadableImageError, open_image
from fsl_jax.reports.text import printable
from fsl_jax.system.outputs import MARK

LOOK = Path(__file__).parent / "look.css"
CARD_PIXELS = 192
STYLE = """
dl { display: grid; font-size: .85rem; gap: .15rem .75rem; grid-template-columns: 5.5rem 1fr }
dt { font-weight: 600 }
dd { color: var(--faint); margin: 0 }
p, .card { overflow-wrap: anywhere }
.cards { display: flex; flex-wrap: wrap; gap: .5rem }
.cards > .card { width: min(11rem, 50% - .25rem) }
"""

Marker = Callable[[Image.Image], Image.Image] | None  # draws on a thumbnail


def html_page(title: str, summary: str, legend: Mapping[str, str], main: str, style: str) -> str:
    """A whole report, from its HTML and CSS. `system.outputs` knows it as ours by its title."""
    terms = "".join(f"<dt>{term}<dd>{meaning}" for term, meaning in legend.items())
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">\n'
        f"<title>{MARK} {title}</title>\n<style>{LOOK.read_text()}{STYLE}{style}</style>\n"
        f"<h1>{title.capitalize()}</h1>\n<p>{summary}</p>\n"
        f'<dl aria-label="Legend">{terms}</dl>\n{main}</html>\n'
    )


def image_card(
    path: str, name: str, picture: str, details: str, *, overlay: str = "", kind: str = "card"
) -> str:
    """One image: its `picture` under any `overlay`, both from `inline`, then its name and HTML."""
    above = f'<img src="{overlay}" alt="">' if overlay else ""
    return (
        f'<figure class="{kind}"><img src="{picture}" alt="{as_html(path)}">{above}'
        f"<small>{as_html(name)}</small>{details}</figure>\n"
    )


def short_names(paths: Iterable[str]) -> dict[str, str]:
    """Each path without the folders that all of them share.

    >>> list(short_names(["/shop/milk/0.jpg", "/shop/juice/0.jpg"]).values())
    ['milk/0.jpg', 'juice/0.jpg']
    """
    parts = {path: Path(path).absolute().parts for path in paths}
    levels = zip(*(each[:-1] for each in parts.values()), strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    return {path: Path(*each[shared:]).as_posix() for path, each in parts.items()}


def as_html(text: str) -> str:
    return html.escape(printable(text))


def inline(file: ImageFile, pixels: int, mark: Marker = None) -> str:
    try:
        return "data:image/jpeg;base64," + base64.b64encode(thumbnail(file, pixels, mark)).decode()
    except UnreadableImageError:  # it has gone since it was embedded
        return "data:,"


def boxed(image: Image.Image, boxes: Iterable[Sequence[float]]) -> Image.Image:
    """Each box is its left, top, right and bottom, as shares of the image's width and height."""
    image = image.convert("RGB")
    for shares in boxes:
        box = [share * side for share, side in zip(shares, image.size * 2, strict=True)]
        for colour, width in [("black", 4), ("#ffe000", 2)]:
            ImageDraw.Draw(image).rectangle(box, outline=colour, width=width)
    return image


def thumbnail(file: ImageFile, pixels: int, mark: Marker = None) -> bytes:
    image, content = open_image(file), io.BytesIO()
    image.thumbnail((pixels, pixels))
    (mark(image) if mark else image).save(content, "JPEG", quality=85)
    return content.getvalue()
