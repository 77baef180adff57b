"""Make a paper's table, with a row for each model and a column for each task.

Results share a row if they have one NAME, or if their training differs only in its seeds. A second
table has the differences from each column's first row, where both met the same episodes. Their 95%
intervals cover the episodes and the training seeds, so they need two seeds or more of each.
"""

import argparse
import glob
from pathlib import Path

from fsl_jax.cli.parser import Parser, Summary

SUMMARY = Summary(
    usage="[NAME=]RESULT...",
    example='"Relation=runs/relation*" Siamese=runs/siamese --format latex',
    groups={
        "results": ["[NAME=]RESULT..."],
        "output": ["--format FORMAT"],
    },
)


def make_parser() -> Parser:
    parser = Parser("fsl-jax table", __doc__, SUMMARY)
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="[NAME=]RESULT",
        help="the folder of a run or of `train --seeds`, or a file of `evaluate --json`. After a "
        "NAME, it may be a pattern",
    )
    parser.add_argument(
        "--format",
        choices=("markdown", "csv", "latex"),
        default="markdown",
        help="markdown, csv or latex (default: markdown)",
    )
    return parser


def run(options: argparse.Namespace) -> None:
    print_table([each for typed in options.runs for each in _results(typed)], options.format)


def print_table(results: list[tuple[str | None, Path]], style: str = "markdown") -> None:
    """Each result has a name or None, and a path."""
    from fsl_jax.evaluation.across_runs import RunResult, side_by_side
    from fsl_jax.reports.run_table import results_table
    from fsl_jax.training.run_folder import read_result, runs_of_seeds

    named = {
        (name, each.resolve()): RunResult(str(path), name, read_result(each))
        for name, path in results
        for each in runs_of_seeds(path) or [path]
    }
    print(results_table(side_by_side([*named.values()]), style), end="")


def _results(typed: str) -> list[tuple[str | None, Path]]:
    """A shell expands no pattern that follows a name. A sweep's `lr=0.1` is a folder."""
    name, _, pattern = typed.partition("=")
    if not pattern or Path(typed).exists():
        return [(None, Path(typed))]
    place = Path(pattern).expanduser()
    found = [] if place.exists() else sorted(glob.glob(str(place)))  # noqa: PTH207
    return [(name, Path(path)) for path in found or [str(place)]]
