"""One self-contained HTML page of predictions, grouped by label."""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fsl_jax import Prediction
from fsl_jax.data.images.opening import ImageFile
from fsl_jax.data.sources.locating import find_file
from fsl_jax.errors import counted
from fsl_jax.naming import NONE_OF_THESE
from fsl_jax.reports.text import chance
from fsl_jax.web.pages import (
    CARD_PIXELS,
    as_html,
    boxed,
    html_page,
    image_card,
    inline,
    short_names,
)

EXAMPLE_PIXELS = 72
DOUBTFUL = 0.8
STYLE = """
main { display: flex; flex-wrap: wrap; gap: 0 1.5rem }
section { max-width: 100% }
section h2 { contain: inline-size }
.cards > .card { width: min(11rem, 50vw - 1.75rem) }
.card b + small, .card h3 { color: inherit }
h3 { font-size: .8rem; font-weight: 600; margin: .35rem 0 0 }
.example { align-items: center; display: flex; gap: .3rem; margin-top: .15rem }
.example span { background: center / contain no-repeat; flex: none; height: 3rem; width: 3rem }
"""
LEGEND = {
    "confidence": "The chance that the label is right, if the image is of one of the classes.",
    "doubtful": f"The confidence is under {DOUBTFUL:.2f}, so check this one.",
    "score": "The chance that the image is of that class at all. It is low for an unknown kind.",
    "examples": "The examples of that class that are most like the image.",
    "runner-up": "The second choice.",
    "nearest": "For an image of none of the classes, the one that came closest.",
    "box": "Where the first example was found in the image.",
}


class ReportRow(NamedTuple):
    """`prediction` lists the runner-up and the nearest examples too."""

    query: ImageFile
    prediction: Prediction


class Thumbnail(NamedTuple):
    """An example recurs in many cards, so its picture is stored once, as a CSS class."""

    style: str
    caption: str


def predictions_page(
    rows: Sequence[ReportRow],
    model: str,
    cautions: Sequence[str] = (),
    cut_off: float | None = None,
) -> str:
    """An image whose score is under `cut_off` was rejected."""
    nearest = dict.fromkeys(path for row in rows for _, path in row.prediction.nearest)
    paths = [path for path in nearest if not path.startswith("<")]  # those are no files
    locate, names = find_file(), short_names([*paths, *(row.query.name for row in rows)])
    thumbnails = {path: Thumbnail(f"p{n}", as_html(names[path])) for n, path in enumerate(paths)}
    styles = "".join(
        f".example .{each.style} {{ background-image: url({picture}) }}\n"
        for path, each in thumbnails.items()
        for picture in [inline(locate(Path(path)), EXAMPLE_PIXELS)]
    )
    groups, terms = dict[str | None, list[str]](), set[str]()
    for query, answer in sorted(rows, key=lambda row: _sureness(row.prediction)):
        details = _figures(answer) | _choices(answer, thumbnails)
        mark = partial(boxed, boxes=[answer.region]) if answer.region else None
        picture, html = inline(query, CARD_PIXELS, mark), "".join(details.values())
        card = image_card(query.name, names[query.name], picture, html)
        groups.setdefault(answer.label, []).append(card)
        terms |= {*details, *["box"] * bool(mark)}
    sections = "".join(
        f"<section><h2>{as_html(label or NONE_OF_THESE)} <small>{len(cards):,}</small></h2>\n"
        f'<div class="cards">{"".join(cards)}</div></section>\n'
        for label, cards in groups.items()
    )
    summary = (
        f"{counted(len(rows), 'image')}, labelled by the model {as_html(model)}. Each class starts "
        "with its least confident image, and the class with the least confident of all is first."
        + " Above them are those of no class, the lowest score first." * (None in groups)
        + f" An image gets no class if its score is under {chance(cut_off)}." * bool(cut_off)
        + " A saved classifier holds no pictures of its examples." * (not thumbnails)
        + "".join(f'</p><p class="doubt"><b>Caution:</b> {as_html(each)}.' for each in cautions)
    )
    legend = {term: meaning for term, meaning in LEGEND.items() if term in terms}
    return html_page("predictions", summary, legend, f"<main>{sections}</main>", STYLE + styles)


def _sureness(answer: Prediction) -> tuple[float, float]:
    return -1 if answer.label is None else answer.confidence or 0, answer.score or 0


def _figures(answer: Prediction) -> dict[str, str]:
    """HTML, by the term of the legend that explains it."""
    parts = {}
    if answer.label is not None and answer.confidence is not None:
        parts["confidence"] = f"<b>confidence {chance(answer.confidence)}</b>"
        if round(answer.confidence, 4) < DOUBTFUL:
            parts["doubtful"] = '<b class="doubt">doubtful</b>'
    if answer.score is not None:
        parts["score"] = f"<span>score {chance(answer.score)}</span>"
    return parts


def _choices(answer: Prediction, thumbnails: Mapping[str, Thumbnail]) -> dict[str, str]:
    """The best class's examples, and then the runner-up with its own, as in `_figures`."""
    shown = {
        name: [thumbnails[path] for _, path in group if path in thumbnails]
        for name, group in itertools.groupby(answer.nearest, lambda each: each[0])
    }
    best, *rest = shown or [name for name, _ in answer.top]
    first = "examples" if best == (answer.label or "") else "nearest"
    parts = {}
    for term, name in zip([first, "runner-up"], [best, *rest], strict=False):
        pictures = "".join(
            f'<div class="example"><span class="{style}"></span><small>{file}</small></div>'
            for style, file in shown.get(name, ())
        )
        if term != "examples":
            parts[term] = f"<h3>{term}: {as_html(name or NONE_OF_THESE)}</h3>{pictures}"
        elif pictures:
            parts[term] = f"<h3>{term}</h3>{pictures}"
    return parts
