"""One self-contained HTML page of a search: each query, and then its matches."""

from collections.abc import Sequence
from pathlib import Path

from fsl_jax.data.sources.locating import find_file
from fsl_jax.labelling import Match
from fsl_jax.reports.text import chance
from fsl_jax.web.report import LOOK, QUERY_PIXELS, as_html, inline

HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>fsl-jax search</title>
<style>
section { display: flex; flex-wrap: wrap; gap: .5rem; margin-bottom: 1.25rem }
.card { width: 9.5rem }
.card:first-child { border-width: 3px; margin-right: .75rem }
"""


def render(found: Sequence[tuple[str, Sequence[Match]]], model: str) -> str:
    locate = find_file()

    def card(path: str, caption: str) -> str:
        picture, name = inline(locate(Path(path)), QUERY_PIXELS), "/".join(Path(path).parts[-2:])
        return (
            f'<figure class="card" title="{as_html(path)}">'
            f'<img src="{picture}" alt="{as_html(path)}">'
            f'<small class="line">{as_html(name)}</small><b>{caption}</b></figure>\n'
        )

    sections = "".join(
        f"<section>{card(path, 'query')}"
        f"{''.join(card(match.path, chance(match.score, 3)) for match in matches)}</section>"
        for path, matches in found
    )
    return (
        f"{HEAD}{LOOK.read_text()}</style>\n<h1>Search</h1>\n"
        f'<p class="faint">Each query stands before its nearest images, by the model '
        f"{as_html(model)}. The nearest need not be of its class.\n"
        f"<main>{sections}</main></html>\n"
    )
