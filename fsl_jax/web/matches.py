"""One self-contained HTML page of a search: each query, and then its matches."""

from collections.abc import Sequence
from pathlib import Path

from fsl_jax.data.sources.locating import find_file
from fsl_jax.labelling import Match
from fsl_jax.reports.text import chance
from fsl_jax.web.pages import CARD_PIXELS, as_html, html_page, image_card, inline

STYLE = """
section { display: flex; flex-wrap: wrap; gap: .5rem; margin-bottom: 1.25rem }
.card { width: 9.5rem }
.card:first-child { border-width: 3px; margin-right: .75rem }
"""


def search_page(found: Sequence[tuple[str, Sequence[Match]]], model: str) -> str:
    locate = find_file()

    def card(path: str, caption: str) -> str:
        picture, name = inline(locate(Path(path)), CARD_PIXELS), "/".join(Path(path).parts[-2:])
        return image_card(path, name, picture, f"<b>{caption}</b>")

    sections = "".join(
        f"<section>{card(path, 'query')}"
        f"{''.join(card(match.path, chance(match.score, 3)) for match in matches)}</section>"
        for path, matches in found
    )
    summary = (
        f"Each query stands before its nearest images, by the model {as_html(model)}. "
        "The nearest need not be of its class."
    )
    return html_page("search", STYLE, summary, f"<main>{sections}</main>")
