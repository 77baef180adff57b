"""One self-contained HTML page of predictions, by label, the least confident first."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fsl_jax import Prediction
from fsl_jax.data.images.opening import ImageFile
from fsl_jax.data.sources.locating import find_file
from fsl_jax.reports.text import NONE_OF_THESE, chance
from fsl_jax.web.pages import CARD_PIXELS, as_html, boxed, html_page, image_card, inline

EXAMPLE_PIXELS = 48
DOUBTFUL = 0.8
STYLE = """
main { display: flex; flex-wrap: wrap; gap: 0 1.5rem }
section { max-width: 100% }
section > div { display: flex; flex-wrap: wrap; gap: .5rem }
.card { width: 9.5rem }
.nearest { display: flex; gap: .2rem; margin-top: .25rem }
.nearest span { aspect-ratio: 1; background: center / contain no-repeat; width: 30% }
"""


class ReportRow(NamedTuple):
    """`prediction` lists the runner-up and the nearest examples too."""

    query: ImageFile
    prediction: Prediction


def predictions_page(rows: Sequence[ReportRow], model: str, unfinished: int = 0) -> str:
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
    summary = (
        f"{len(rows):,} images, labelled by the model {as_html(model)}, the least confident "
        f"first. Under each are its nearest examples.{rest if unfinished else ''}"
    )
    main = f"<main>{''.join(sections)}</main>"
    return html_page("predictions", STYLE + "".join(styles), summary, main)


def _card(row: ReportRow, numbers: dict[str, int]) -> str:
    answer, path = row.prediction, row.query.name
    confidence = answer.confidence or 0
    lines = [] if answer.score is None else [f"score {chance(answer.score, 2)}"]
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
    mark = partial(boxed, boxes=[answer.region]) if answer.region else None
    style = "doubt" if confidence < DOUBTFUL else ""
    if answer.label is not None and answer.confidence is not None:
        details = f'<b class="{style}">confidence {chance(confidence, 2)}</b>{details}'
    details += f'<div class="nearest">{examples}</div>'
    return image_card(path, Path(path).name, inline(row.query, CARD_PIXELS, mark), details)
