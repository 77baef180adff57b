"""One self-contained HTML page of a search: each query, and then its matches."""

from collections.abc import Sequence
from pathlib import Path

from fsl_jax import Match
from fsl_jax.data.sources.locating import find_file
from fsl_jax.errors import counted
from fsl_jax.reports.text import chance
from fsl_jax.web.pages import CARD_PIXELS, as_html, html_page, image_card, inline, short_names

STYLE = """
section { border-top: 1px solid var(--line); padding: .75rem 0 }
.card:first-child { border: 3px solid var(--faint) }
"""
LEGEND = {
    "query": "The image that was searched for. Its matches follow, the best first.",
    "score": "How alike the two are, from 0 to 1. The best match need not be of the query's class.",
}


def search_page(found: Sequence[tuple[str, Sequence[Match]]], model: str) -> str:
    matched = (match.path for _, matches in found for match in matches)
    locate, names = find_file(), short_names([*(path for path, _ in found), *matched])

    def card(path: str, caption: str) -> str:
        picture = inline(locate(Path(path)), CARD_PIXELS)
        return image_card(path, names[path], picture, f"<b>{caption}</b>")

    def section(path: str, matches: Sequence[Match]) -> str:
        cards = "".join(
            card(match.path, f"{rank}. score {chance(match.score)}")
            for rank, match in enumerate(matches, 1)
        )
        return f'<section class="cards">{card(path, "query")}{cards}</section>'

    summary = f"{counted(len(found), 'query', 'queries')}, matched by the model {as_html(model)}."
    main = f"<main>{''.join(section(*each) for each in found)}</main>"
    return html_page("search", summary, LEGEND, main, STYLE)
