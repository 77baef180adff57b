"""An inspection's heat maps: as grey files, or laid over the images on one page."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from fsl_jax import Alarm, Inspection
from fsl_jax.data.images.opening import ImageFile, own_size
from fsl_jax.errors import counted
from fsl_jax.system.outputs import MARK
from fsl_jax.web.pages import boxed, html_page, image_card, inline, short_names

PIXELS = 224
STYLE = """
.card { position: relative }
.card > img + img { left: .4rem; position: absolute; width: calc(100% - .8rem) }
.card:hover > img + img { display: none }
.flagged { border-color: var(--doubt); box-shadow: inset 0 0 0 2px var(--doubt) }
"""


def as_png(file: ImageFile, found: Inspection) -> bytes:
    """At the image's own size. White is an oddness of 1, in every file."""
    shades = np.rint(255 * found.heat_at(own_size(file)).clip(0, 1)).astype(np.uint8)
    notes, content = PngImagePlugin.PngInfo(), io.BytesIO()
    notes.add_text("Software", MARK)
    Image.fromarray(shades).save(content, "PNG", pnginfo=notes)
    return content.getvalue()


def inspection_page(rows: Sequence[tuple[ImageFile, Inspection]], alarm: Alarm) -> str:
    """One scale serves all, and starts where good examples end, so a good image stays clear."""
    rows, held_out = sorted(rows, key=lambda row: -row[1].anomaly), alarm.held_out
    clear = 0.8 * float(np.median(held_out) if len(held_out) else rows[-1][1].anomaly)
    full = max(float(np.quantile([found.anomaly for _, found in rows], 0.9)), 2 * clear, 1e-3)
    legend = {
        "anomaly": "How unlike the good examples the image is. Higher is odder.",
        "tint": f"Where it is odd: from faint yellow at {clear:.3f} to dense red at {full:.3f}. "
        "Point at an image, or touch it, to see it bare.",
    }
    verdict = "The good examples are too few for a verdict."
    if (cut := alarm.threshold) is not None:
        verdict = (
            f"{counted(sum(bool(found.anomalous) for _, found in rows), 'is', 'are')} flagged."
        )
        legend["flagged"] = f"Its anomaly is over the threshold of {cut:.3f}. Its border is thick."
        legend["box"] = "A region of a flagged image that is over the threshold."
    names = short_names(found.path for _, found in rows)
    cards = "".join(_card(file, found, names[found.path], clear, full) for file, found in rows)
    summary = f"{counted(len(rows), 'image')}, the highest anomaly first. {verdict}"
    return html_page("inspection", summary, legend, f'<main class="cards">{cards}</main>', STYLE)


def _card(file: ImageFile, found: Inspection, name: str, clear: float, full: float) -> str:
    strength = (found.heat - clear) / (full - clear)
    flag = '<b class="doubt">flagged</b>' if found.anomalous else ""
    overlay = inline(
        file, PIXELS, lambda image: boxed(_tinted(image, strength), _boxes(file, found))
    )
    details, kind = (
        f"<span>anomaly {found.anomaly:.3f}</span>{flag}",
        "card" + " flagged" * bool(flag),
    )
    return image_card(found.path, name, inline(file, PIXELS), details, overlay=overlay, kind=kind)


def _boxes(file: ImageFile, found: Inspection) -> list[list[float]]:
    sides = own_size(file) * 2 if found.regions else ()
    return [np.divide(region.box, sides).tolist() for region in found.regions]


def _tinted(image: Image.Image, strength: np.ndarray) -> Image.Image:
    """`strength` spans the image. At 0 it is clear, and towards 1 it goes through yellow to red."""
    shades = Image.fromarray(np.rint(255 * strength.clip(0, 1)).astype(np.uint8))
    shades = shades.resize(image.size, Image.Resampling.BILINEAR)
    colour = ImageOps.colorize(shades, "#ffe000", "#f00020")
    return Image.composite(colour, image.convert("RGB"), shades.point(lambda v: min(1.5 * v, 170)))
