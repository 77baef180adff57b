"""Results as lines for a terminal, or as CSV. A user's names stay text in both."""

import csv
import io
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

WORST_CLASSES = 5


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey, and undecodable bytes."""
    return "".join(
        ascii(letter)[1:-1] if unicodedata.category(letter) in ("Cc", "Cs") else letter
        for letter in text
    )


def table(rows: Sequence[Sequence[object]]) -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(c + " " * (w - _width(c)) for c, w in zip(row, widths, strict=True)).rstrip()
        for row in cells
    )


def markdown(rows: Sequence[Sequence[object]]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def as_csv(rows: Sequence[Sequence[str]]) -> str:
    """A spreadsheet would run a cell that starts like a formula, so it gets an apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in rows:
        cells = map(printable, row)
        writer.writerow("'" + cell if cell.startswith(tuple("=+-@")) else cell for cell in cells)
    return text.getvalue()


def subject(result: Mapping[str, Any]) -> str:
    synthetic = " (synthetic)" if result["synthetic"] else ""
    network = "" if result["backbone"] == "conv4" else f" ({result['backbone']})"
    return f"{result['method']}{network} on {printable(result['data'])}{synthetic}"


def headline(result: Mapping[str, Any]) -> str:
    protocol = "transductive: queries share statistics" if result["transductive"] else "inductive"
    accuracy = f"{result['accuracy']:.2%} ± {100 * result['ci95']:.2f}"
    if "support" in result:
        task = f"{result['queries']} queries of the support set's {result['way']} classes"
        return f"{subject(result)}: {accuracy} ({task}, {protocol})"
    return (
        f"{subject(result)}, {result['way']}-way {result['shot']}-shot: {accuracy} "
        f"({result['episodes']} episodes of unseen {result['split']} classes, "
        f"seed {result['seed']}, {protocol})"
    )


def verification_line(figures: Mapping[str, float]) -> str:
    return (
        f"verification on unseen classes: ROC AUC {figures['roc_auc']:.4f}, accuracy "
        f"{figures['accuracy']:.2%} at the validation threshold {figures['threshold']:.3f}"
    )


def breakdown(result: Mapping[str, Any]) -> str:
    """Every class if there are few, else the worst. The JSON has them all."""
    ranked = sorted(result["per_class"].items(), key=lambda item: item[1])
    shown = ranked if len(ranked) <= 30 else ranked[:WORST_CLASSES]
    title = "class" if shown is ranked else f"worst of {len(ranked)} classes"
    parts = [table([(title, "accuracy"), *((name, f"{value:.1%}") for name, value in shown)])]
    if confused := result["most_confused"][:WORST_CLASSES]:
        parts.append(
            table([("class", "taken for", "times"), *([*row.values()] for row in confused)])
        )
    return "\n\n".join(parts)


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(bool(unicodedata.combining(letter)) for letter in text)
