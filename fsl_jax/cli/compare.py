"""Say whether two images show the same class. With --support, its classes show what that means."""

import argparse
import json

from fsl_jax.cli import options as shared
from fsl_jax.cli.main import Parser
from fsl_jax.reports.text import NO_VERDICT, chance


def make_parser() -> Parser:
    parser = Parser("fsl-jax compare", __doc__)
    add = parser.add_argument
    add("images", nargs=2, metavar="IMAGE")
    shared.add_support(parser, required=False)
    add("--threshold", type=float, metavar="SCORE", help="the least that is the same (fitted)")
    add("--json", action="store_true", help="print the answer as JSON")
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    from fsl_jax import compare
    from fsl_jax.cli.model_flags import classifier_of, model_of
    from fsl_jax.data.images.reading import settled
    from fsl_jax.reports.progress import say

    a, b = map(settled, options.images)
    support = classifier_of(options) if options.support else None
    model = support.model if support else model_of(options, [a, b])
    cache = not options.no_cache
    answer = compare(a, b, model, support=support, threshold=options.threshold, cache=cache)
    line = f"similarity {chance(answer.score, 3)}"
    if answer.same is None:
        say(f"note: {NO_VERDICT}")
    else:
        verdict = "same" if answer.same else "different"
        line = f"{verdict} (score {chance(answer.score, 3)}, threshold {answer.threshold:.3f})"
    print(json.dumps(answer._asdict()) if options.json else line)
