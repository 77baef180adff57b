"""A comparison of runs as Markdown, CSV or LaTeX. Figures are in %."""

import re
from collections.abc import Sequence

from fsl_jax.evaluation.comparison import Line
from fsl_jax.reports.text import markdown, printable, subject
from fsl_jax.system.spreadsheets import as_csv

HEADER = ("Run", "Model", "Task", "Seeds", "Accuracy", "SD over seeds", "Against the first")
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
LATEX |= {"±": r"$\pm$", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
LATEX |= {"[": "{[}", "*": "{*}"} | {letter: "\\" + letter for letter in "&%$#_{}"}


def render(lines: Sequence[Line], style: str) -> str:
    if style == "csv":
        return _csv(lines)
    rows = [HEADER, *([*_about(line), *_figures(line)] for line in lines)]
    if style == "markdown":
        return (
            markdown([[re.sub(r"[\\|<*`\[]", r"\\\g<0>", c) for c in row] for row in rows]) + "\n"
        )
    header, *body = (
        " & ".join(c.translate(str.maketrans(LATEX)) for c in r) + r" \\" for r in rows
    )
    ruled = [r"\hline", header, r"\hline", *body, r"\hline"]
    return "\n".join([r"\begin{tabular}{lllrrrr}", *ruled, r"\end{tabular}", ""])


def _about(line: Line) -> list[str]:
    name, _, result = line.runs[0]
    task = f"{result['way']}-way {result['shot']}-shot, {result['split']}"
    return [printable(name), subject(result), task, str(len(line.runs))]


def _figures(line: Line) -> list[str]:
    accuracy, ci95, spread, difference, paired = map(_percent, line[1:])
    sign = "+" if line.difference and line.difference > 0 else ""
    return [f"{accuracy} ± {ci95}", spread, paired and f"{sign}{difference} ± {paired}"]


def _csv(lines: Sequence[Line]) -> str:
    """Only the text is guarded against formulas, so that a negative number stays one."""
    rows = [as_csv([["run", "model", "task", "seeds", *Line._fields[1:]]])]
    for line in lines:
        rows.append(",".join([as_csv([_about(line)]).rstrip(), *map(_percent, line[1:])]) + "\n")
    return "".join(rows)


def _percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.2f}"
