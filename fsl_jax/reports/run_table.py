"""A comparison of runs as Markdown, CSV or LaTeX. Figures are in %."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from fsl_jax.evaluation.across_runs import Cell, Task
from fsl_jax.naming import data_name
from fsl_jax.reports.text import markdown, printable, subject
from fsl_jax.system.spreadsheets import as_csv

TableRow = Mapping[Task, Cell]

NO_DIGEST = "no digest"
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"±": r"$\pm$", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
LATEX |= {"[": "{[}", "*": "{*}"} | {letter: "\\" + letter for letter in "&%$#_{}"}


def results_table(rows: Sequence[TableRow], style: str) -> str:
    """The accuracies, and then any differences as a second table. A CSV has a line a cell."""
    if style == "csv":
        return _csv(rows)
    data = _data_names(rows)
    tasks = list(dict.fromkeys(task for row in rows for task in row))
    headings = [_heading(task, data[task.data]) for task in tasks]

    def grid(title: str, text_of: Callable[[Cell], str]) -> list[list[str]]:
        lines = [
            [_name(row), *(text_of(row[t]) if t in row else "" for t in tasks)] for row in rows
        ]
        return [[title, *headings], *(line for line in lines if any(line[1:]))]

    grids = [grid("Accuracy, %", _accuracy), grid("Against the first", _difference)]
    as_text = _markdown if style == "markdown" else _latex
    return "\n".join(as_text(each) for each in grids if len(each) > 1)


def _name(row: TableRow) -> str:
    path, name, _ = next(iter(row.values())).entries[0]
    return printable(name or Path(path).name.removesuffix(".json") or path)


def _data_names(rows: Sequence[TableRow]) -> dict[str, str]:
    """For each data set, the first that no other shares of its name, its path and its digest."""
    paths: dict[str, str] = {}
    for row in rows:
        for task, cell in row.items():
            paths.setdefault(task.data, cell.entries[0].result["data"])
    choices = {
        data: [
            data_name(path),
            path,
            f"{data_name(path)} ({NO_DIGEST if data == path else data[:6]})",
        ]
        for data, path in paths.items()
    }

    def is_unique(data: str, name: str) -> bool:
        return not any(name in names for other, names in choices.items() if other != data)

    return {
        data: printable(next((name for name in names if is_unique(data, name)), names[-1]))
        for data, names in choices.items()
    }


def _heading(task: Task, data: str) -> str:
    return f"{data}, {task.shape}" + ("" if task.split == "test" else ", validation")


def _caveats(cell: Cell) -> list[str]:
    """What makes a figure unfit to compare with a plain one."""
    result = cell.entries[0].result
    marks = [name for name in ("transductive", "pretrained") if result.get(name)]
    return marks + ([f"{result['views']} views"] if result.get("views", 1) > 1 else [])


def _accuracy(cell: Cell) -> str:
    notes = [f"{cell.seeds} seeds, SD {_percent(cell.seed_spread)}"] if cell.seeds > 1 else []
    noted = "; ".join(notes + _caveats(cell))
    return f"{_percent(cell.accuracy)} ± {_percent(cell.ci95)}" + (f" ({noted})" if noted else "")


def _difference(cell: Cell) -> str:
    if cell.difference is None:
        return ""
    interval = "(too few seeds)" if cell.paired_ci95 is None else f"± {_percent(cell.paired_ci95)}"
    return f"{100 * cell.difference:+z.2f} {interval}"


def _markdown(rows: list[list[str]]) -> str:
    return markdown([[re.sub(r"[\\|<*`\[]", r"\\\g<0>", c) for c in row] for row in rows]) + "\n"


def _latex(rows: list[list[str]]) -> str:
    header, *body = (
        " & ".join(c.translate(str.maketrans(LATEX)) for c in r) + r" \\" for r in rows
    )
    ruled = [r"\hline", header, r"\hline", *body, r"\hline"]
    columns = "l" + "r" * (len(rows[0]) - 1)
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *ruled, r"\end{tabular}", ""])


def _csv(rows: Sequence[TableRow]) -> str:
    """Only the text is guarded against formulas, so that a negative number stays one."""
    lines = [as_csv([["run", "model", "task", *Cell._fields[1:], "data", "caveats"]])]
    data = _data_names(rows)
    for row in rows:
        for task, cell in row.items():
            about = [_name(row), subject(cell.entries[0].result), f"{task.shape}, {task.split}"]
            figures = [str(cell.seeds), *map(_percent, cell[2:])]
            notes = as_csv([[data[task.data], "; ".join(_caveats(cell))]])
            lines.append(",".join([as_csv([about]).rstrip(), *figures, notes]))
    return "".join(lines)


def _percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.2f}"
