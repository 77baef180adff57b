"""Save a classifier: for --support and Classifier.load, or as ONNX, which runs with no JAX."""

import argparse
from pathlib import Path

from fsl_jax.cli import options as shared
from fsl_jax.cli.main import Parser
from fsl_jax.errors import InputError
from fsl_jax.reports.text import printable


def make_parser() -> Parser:
    parser = Parser("fsl-jax export", __doc__)
    shared.add_support(parser, required=True)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.safetensors|FILE.onnx")
    shared.add_head(parser)
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    from fsl_jax.cli.opening import classifier_of
    from fsl_jax.cli.predicting import warn_of_examples
    from fsl_jax.models.file import peek
    from fsl_jax.reports.progress import say

    out = options.out
    shared.require_suffix("--out", out, ".safetensors", ".onnx")
    replaces_weights = out.suffix.lower() == ".safetensors" and out.exists()
    if replaces_weights and "classes" not in (peek(out) or {}).get("extra", {}):
        raise InputError(f"{out} is not a saved classifier, so it is kept; choose another --out")
    classifier = classifier_of(options)
    warn_of_examples(classifier)
    classifier.export(out)
    say(printable(f"a classifier of {len(classifier.classes):,} classes is in {out}"))
