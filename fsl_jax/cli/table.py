"""Make one table of finished runs. Those that differ only in their seeds share a row.

The last column is the difference from the first row, with a 95% interval over paired episodes. It
is empty unless both met the same episodes: they need one --split-seed and --evaluation-seed.
"""

import argparse
from pathlib import Path

from fsl_jax.cli.main import Parser


def make_parser() -> Parser:
    parser = Parser("fsl-jax table", __doc__)
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run's folder")
    parser.add_argument("--format", choices=("markdown", "csv", "latex"), default="markdown")
    return parser


def run(options: argparse.Namespace) -> None:
    from fsl_jax.evaluation.comparison import compare_runs
    from fsl_jax.reports.run_table import render
    from fsl_jax.training.run_folder import read_finished

    folders = {folder.resolve(): folder for folder in options.runs}.values()  # each counts once
    print(render(compare_runs([read_finished(f) for f in folders]), options.format), end="")
