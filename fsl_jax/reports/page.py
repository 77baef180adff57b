"""One self-contained HTML page of predictions, least certain first."""

import base64
import html
import io
from collections.abc import Sequence
from typing import NamedTuple

from fsl_jax.data.images import ImageFile, open_image
from fsl_jax.reports.text import printable

THUMBNAIL = (96, 96)
HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>fsl-jax predictions</title>
<style>
body { font: 15px system-ui, sans-serif; margin: 2em auto; max-width: 56em; padding: 0 1em }
table { border-collapse: collapse; width: 100% }
th, td { border-bottom: 1px solid #ddd; padding: .5em; text-align: left; overflow-wrap: anywhere }
figure { display: inline-block; margin: 0 .5em 0 0; vertical-align: top; width: 96px }
figcaption, small { color: #555; font-size: 12px }
.picture { background: #f4f4f4 center / contain no-repeat; height: 96px; width: 96px }
"""


class Row(NamedTuple):
    query: ImageFile
    label: str | None
    score: float
    nearest: Sequence[tuple[str, ImageFile]]


def render(rows: Sequence[Row], model: str) -> str:
    # A support image recurs in many rows, so each picture is stored once, as a CSS class.
    numbers: dict[ImageFile, int] = {}

    def figure(file: ImageFile, caption: str) -> str:
        number = numbers.setdefault(file, len(numbers))
        return (
            f'<figure><div class="picture p{number}" role="img" title="{_text(file.name)}"></div>'
            f"<figcaption>{_text(caption)}</figcaption></figure>"
        )

    body = [
        f'<tr><td><img src="{_thumbnail(row.query)}" alt="" height="96"><br>'
        f"<small>{_text(row.query.name)}</small>"
        f"<td>{'<em>none of these</em>' if row.label is None else _text(row.label)}"
        f"<td>{row.score:.3f}<td>{''.join(figure(file, name) for name, file in row.nearest)}\n"
        for row in sorted(rows, key=lambda row: row.score)
    ]
    styles = [
        f".p{n} {{ background-image: url({_thumbnail(file)}) }}\n" for file, n in numbers.items()
    ]
    return (
        f"{HEAD}{''.join(styles)}</style>\n<h1>Predictions</h1>\n"
        f"<p>{len(rows)} images, labelled by the model {_text(model)}.\n"
        "The least certain come first.\n"
        "<table><tr><th>Query<th>Label<th>Score<th>Nearest examples\n"
        f"{''.join(body)}</table></html>\n"
    )


def _text(text: str) -> str:
    return html.escape(printable(text))


def _thumbnail(file: ImageFile) -> str:
    image, content = open_image(file), io.BytesIO()
    image.thumbnail(THUMBNAIL)
    image.save(content, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(content.getvalue()).decode()
