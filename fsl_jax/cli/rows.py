"""Answers as rows. Predictions go to stdout as they come, as a whole table, CSV or JSON list."""

import json
import sys
from collections.abc import Sequence
from typing import Any, Self

from tqdm import tqdm

from fsl_jax import Inspection, Prediction
from fsl_jax.naming import NONE_OF_THESE
from fsl_jax.reports import text
from fsl_jax.system.spreadsheets import as_csv

FIGURES = ("score", "confidence")


def prediction_row(path: str, answer: Prediction, top_k: int) -> dict[str, Any]:
    """As `predict --format json` and `serve` give it."""
    top = [{"label": label, "score": score} for label, score in answer.top[:top_k]]
    row = {"path": path, "label": answer.label, "score": answer.score}
    return row | {"confidence": answer.confidence, "top": top}


def inspection_row(found: Inspection) -> dict[str, Any]:
    """As `inspect --format json` and `serve` give it."""
    row = {"path": found.path, "anomaly": found.anomaly, "anomalous": found.anomalous}
    return row | {"regions": [region._asdict() for region in found.regions]}


class RowWriter:
    """`paths` and `classes` give a table its widths before any row is known."""

    def __init__(
        self, style: str, paths: Sequence[str], classes: Sequence[str], top_k: int
    ) -> None:
        self._style, self._top_k, self._started = style, min(top_k, len(classes)), False
        ranks = ["", *(f"_{rank}" for rank in range(2, self._top_k + 1))]
        pairs = [name + rank for rank in ranks for name in ("label", "score")]
        self._header = ["path", *pairs, "confidence", *["labelled_by", "guess"] * (style == "csv")]
        names = text.widest(classes)
        widths = [text.widest(paths), max(names, len(NONE_OF_THESE)), 6]
        widths += [names, 6] * (self._top_k - 1) + [0]
        self._widths = list(map(max, widths, map(len, self._header)))

    def write(self, path: str, answer: Prediction) -> None:
        if self._style == "json":
            entry = json.dumps([prediction_row(path, answer, self._top_k)], indent=2)
            content = ("," if self._started else "[") + entry[1:].removesuffix("\n]")
        else:
            content = self._lines(
                [self._header] * (not self._started) + [self._cells(path, answer)]
            )
        self._started = True
        with tqdm.external_write_mode():
            sys.stdout.write(content)
            sys.stdout.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._started and self._style == "json":
            sys.stdout.write("\n]\n")

    def _lines(self, rows: list[list[str]]) -> str:
        if self._style == "csv":
            names = [n for n, h in enumerate(self._header) if not h.startswith(FIGURES)]
            return as_csv((map(text.printable, row) for row in rows), names)
        return "".join(text.table_line(row, self._widths) + "\n" for row in rows)

    def _cells(self, path: str, answer: Prediction) -> list[str]:
        ranked = [(answer.label or "", answer.score), *answer.top[1 : self._top_k]]
        cells = [cell for name, score in ranked for cell in (name, text.chance(score))]
        if answer.label is None:
            cells[0] = "" if self._style == "csv" else NONE_OF_THESE
        cells.append("" if answer.confidence is None else text.chance(answer.confidence))
        # Given back as examples, only the labels that the user has changed will count.
        return [path, *cells, *["model", cells[0]] * (self._style == "csv")]
