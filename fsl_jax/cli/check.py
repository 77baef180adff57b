"""Test the examples on one another, and list duplicates and doubtful labels."""

import argparse
import dataclasses
import json

from fsl_jax.cli import options as shared
from fsl_jax.cli.parser import Parser, Summary
from fsl_jax.reports import text

COMPARED = ("resnet18", "dinov2-small", "dinov2-base", "siglip-base")
SUMMARY = Summary(
    usage="--support SUPPORT",
    example="--support examples/",
    groups={
        "images": ["--support SUPPORT"],
        "models": ["--model MODEL", "--compare [MODEL...]"],
        "output": ["--json"],
    },
)


def make_parser() -> Parser:
    parser = Parser("fsl-jax check", __doc__, SUMMARY)
    shared.add_support(parser, required=True)
    parser.add_argument(
        "--compare",
        nargs="*",
        metavar="MODEL",
        help="try these models too. With no name, it tries all four photo backbones, which are "
        "850 MB to download",
    )
    parser.add_argument("--json", action="store_true", help=shared.JSON_HELP)
    shared.add_head(parser)
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    from fsl_jax.cli.model_flags import classifier_of
    from fsl_jax.data.sources.support import saved_classifier

    if saved_classifier(options.support) and options.compare is not None:
        make_parser().error("--compare needs the examples' images, which a saved classifier lacks")
    classifier = classifier_of(options)
    others = () if options.compare is None else options.compare or COMPARED
    checks = {options.model: classifier.check()}
    for name in others:
        if name not in checks:
            flags = vars(options) | {"model": name, "use_names": False, "fast": False}
            checks[name] = classifier_of(argparse.Namespace(**flags)).check()

    check = checks[options.model]
    result = {"model": options.model, **dataclasses.asdict(check), "limit": check.limit()}
    result["models"] = [
        {"model": name, "accuracy": each.accuracy, "ci95": each.ci95, "interval": each.interval}
        for name, each in checks.items()
    ]
    print(json.dumps(result, indent=2) if options.json else text.check_report(result))
