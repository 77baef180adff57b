"""Save a classifier as one file, for predict, serve or your own program."""

import argparse
from pathlib import Path

from fsl_jax.cli import options as shared
from fsl_jax.cli.parser import Parser, Summary
from fsl_jax.errors import counted
from fsl_jax.reports.text import printable
from fsl_jax.system import outputs

SUMMARY = Summary(
    usage="--support SUPPORT --out FILE",
    example="--support examples/ --out classifier.safetensors",
    groups={
        "files": ["--support SUPPORT", "--out FILE", "--int8"],
        "answers": ["--reject-unknown [RATE]", "--model MODEL", "--fast"],
    },
)


def make_parser() -> Parser:
    parser = Parser("fsl-jax export", __doc__, SUMMARY)
    shared.add_support(parser, required=True)
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE.safetensors|FILE.onnx",
        help="a .safetensors file, or .onnx to run without JAX",
    )
    parser.add_argument(
        "--int8", action="store_true", help="make an ONNX file a quarter of the size"
    )
    shared.add_rejection(parser)
    shared.add_head(parser)
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    from fsl_jax.cli.model_flags import classifier_of, warn_of_examples
    from fsl_jax.reports.progress import say

    out = options.out
    shared.settle_rate(options)
    shared.require_suffix("--out", out, *[".safetensors"] * (not options.int8), ".onnx")
    outputs.require_free(out, outputs.ONNX if out.suffix.lower() == ".onnx" else outputs.CLASSIFIER)
    classifier = classifier_of(options)
    warn_of_examples(classifier)
    if (lost := classifier.export(out, int8=options.int8)) is not None:
        say(f"on the examples, int8 changes the expected accuracy by {-100 * lost:+.2f} points")
    say(printable(f"wrote {out}, with {counted(len(classifier.classes), 'class', 'classes')}"))
