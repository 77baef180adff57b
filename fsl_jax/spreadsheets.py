"""CSV whose cells stay text: a spreadsheet would run one that starts like a formula."""

import csv
import io
import re
from collections.abc import Iterable

FORMULA = re.compile(r"'*[=+\-@]")


def as_csv(rows: Iterable[Iterable[str]]) -> str:
    """
    >>> as_csv([["=1+1", "a, b"]])
    '\\'=1+1,"a, b"\\n'
    """
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows(["'" + cell if FORMULA.match(cell) else cell for cell in row] for row in rows)
    return text.getvalue()


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
