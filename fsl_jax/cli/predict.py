"""Label images from a few examples of each class. No training is needed."""

import argparse
from pathlib import Path

from fsl_jax.cli import options as shared
from fsl_jax.cli.main import Parser


def make_parser() -> Parser:
    parser = Parser("fsl-jax predict", __doc__)
    add = parser.add_argument
    add("queries", nargs="*", metavar="QUERY", help=shared.IMAGES_HELP)
    shared.add_support(parser, required=True)
    add("--format", choices=("table", "csv", "json"), default="table")
    add("--top-k", type=int, default=1, metavar="K", help="list the K best classes (1)")
    shared.add_answering(parser)
    add("--reject-below", type=float, default=0.0, metavar="SCORE", help="or do so under a score")
    shared.add_head(parser)
    add("--report", type=Path, metavar="FILE.html", help="show the queries by label, on one page")
    add("--sort-into", type=Path, metavar="DIR", help="copy the queries into a folder a label")
    add("--link", action="store_true", help="with --sort-into, make links in place of copies")
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    from fsl_jax.cli.predicting import predict

    options.reject_unknown = shared.rate_of(options)
    if not options.queries:
        make_parser().error("the following arguments are required: QUERY")
    if options.link and not options.sort_into:
        make_parser().error("--link goes with --sort-into")
    shared.require_suffix("--report", options.report, ".html", ".htm")
    predict(options)
