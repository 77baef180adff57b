"""CSV whose cells stay text: a spreadsheet would run a formula, and rewrite a number or a date."""

import csv
import io
import re
from collections.abc import Container, Iterable

FORMULA = re.compile(r"'*[=+\-@]")
FIGURE = re.compile(r"\d+\.\d+")
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# All that reads as a value, apart from a plain whole number, which comes back as it was.
VALUE = re.compile(
    rf"'*(?!([1-9]\d{{0,10}}|0)$)([\d.,][\d.,:/ -]*(e\d+|%)?|true|false"
    rf"|\d+[ -]?{MONTH}|{MONTH}[ -]?\d+)",
    re.IGNORECASE,
)


def as_csv(rows: Iterable[Iterable[str]], names: Container[int] = ()) -> str:
    """Each cell is protected by `as_text`, except a number in a column that is not in `names`.

    >>> as_csv([["=1+1", "a, b"]])
    '\\'=1+1,"a, b"\\n'
    """
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(
        [c if n not in names and FIGURE.fullmatch(c) else as_text(c) for n, c in enumerate(row)]
        for row in rows
    )
    return text.getvalue()


def as_text(name: str) -> str:
    """The cell for a name that must come back from a spreadsheet unchanged.

    >>> [as_text(name) for name in ("007", "1-2", "7", "=a", "3D")]
    ["'007", "'1-2", '7', "'=a", '3D']
    """
    return "'" + name if FORMULA.match(name) or VALUE.fullmatch(name) else name


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell
