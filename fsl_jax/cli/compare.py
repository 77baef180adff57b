"""Say whether two images show the same class."""

import json

from fsl_jax.classifier import compare
from fsl_jax.cli import options as shared
from fsl_jax.cli.main import Parser


def make_parser() -> Parser:
    parser = Parser("fsl-jax compare", __doc__)
    parser.add_argument("images", nargs=2, metavar="IMAGE")
    shared.add_model(parser)
    parser.add_argument("--json", action="store_true", help="print the answer as JSON")
    return parser


def run(arguments: list[str]) -> None:
    options = make_parser().parse_args(arguments)
    answer = compare(options.images[0], options.images[1], options.model)
    verdict = "same" if answer.same else "different"
    line = f"{verdict} (score {answer.score:.3f}, threshold {answer.threshold:.3f})"
    print(json.dumps(answer._asdict()) if options.json else line)
