"""The parts of an HTML report: a self-contained page of cards, with their pictures inside it."""

import base64
import html
import io
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from PIL import Image, ImageDraw

from fsl_jax.data.images.opening import ImageFile, UnreadableImageError, open_image
from fsl_jax.reports.text import printable
from fsl_jax.system.outputs import MARK

LOOK = Path(__file__).parent / "look.css"
CARD_PIXELS = 128

Marker = Callable[[Image.Image], Image.Image] | None  # draws on a thumbnail


def html_page(title: str, style: str, summary: str, main: str) -> str:
    """A whole report, from its CSS and HTML. `system.outputs` knows it as ours by its title."""
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">\n'
        f"<title>{MARK} {title}</title>\n<style>{LOOK.read_text()}{style}</style>\n"
        f'<h1>{title.capitalize()}</h1>\n<p class="faint">{summary}\n{main}</html>\n'
    )


def image_card(
    path: str, name: str, picture: str, details: str, *, overlay: str = "", kind: str = "card"
) -> str:
    """One image: its `picture` under any `overlay`, both from `inline`, then its name and HTML."""
    above = f'<img src="{overlay}" alt="">' if overlay else ""
    return (
        f'<figure class="{kind}" title="{as_html(path)}">'
        f'<img src="{picture}" alt="{as_html(path)}">{above}'
        f'<small class="line">{as_html(name)}</small>{details}</figure>\n'
    )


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
