"""Answer HTTP requests with a saved classifier or inspector. Ctrl-C ends it.
POST an image's bytes to /predict, and the reply is its answer in JSON.

On any other host than 127.0.0.1, clients send the header `Authorization: Bearer TOKEN`.
"""

import argparse
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fsl_jax.cli import options as shared
from fsl_jax.cli.parser import Parser, Summary
from fsl_jax.errors import InputError, require_extra
from fsl_jax.system.outputs import INSPECTOR, ONNX_INSPECTOR, is_ours

if TYPE_CHECKING:
    from fsl_jax.data.images.opening import ImageFile
    from fsl_jax.web.service import Served

SUMMARY = Summary(
    usage="FILE",
    example="classifier.safetensors --port 8080",
    groups={
        "model": ["FILE"],
        "address": ["--host HOST", "--port N"],
    },
)


def make_parser() -> Parser:
    parser = Parser("fsl-jax serve", __doc__, SUMMARY)
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a file from `export --out` or `inspect --save`")
    add(
        "--host",
        default="127.0.0.1",
        help="where to listen (default: 127.0.0.1); any other needs a secret in FSL_JAX_TOKEN",
    )
    add(
        "--port",
        type=int,
        default=8000,
        metavar="N",
        help="the port, or 0 for any free one (default: 8000)",
    )
    shared.add_own_classes(add)
    return parser


def exported(options: argparse.Namespace) -> bool:
    return shared.names_onnx([options.file])


def run(options: argparse.Namespace) -> None:
    require_extra("flask", "web", "serve")
    from fsl_jax.reports.progress import say
    from fsl_jax.web.service import answering

    if options.file.suffix.lower() not in (".safetensors", ".onnx"):
        raise InputError(
            f"{options.file} is no saved classifier or inspector; make one with "
            "`fsl-jax export --model MODEL --support EXAMPLES --out classifier.safetensors`"
        )
    is_inspector = is_ours(options.file, ONNX_INSPECTOR if exported(options) else INSPECTOR)
    load = _inspector if is_inspector else _classifier
    token = os.environ.get("FSL_JAX_TOKEN", "")
    with answering(lambda: load(options), options.host, options.port, token) as address:
        print(address, flush=True)
        say("ready; POST an image's bytes to /predict. Ctrl-C ends it")
        with suppress(KeyboardInterrupt):
            while True:
                time.sleep(1)


def _classifier(options: argparse.Namespace) -> "Served":
    import fsl_jax
    from fsl_jax.cli.own_classes import own_classes
    from fsl_jax.cli.rows import prediction_row
    from fsl_jax.web.service import Served

    classifier: Any
    if exported(options):
        classifier = fsl_jax.OnnxClassifier(options.file)
    else:
        classifier = fsl_jax.Classifier.load(options.file, method=own_classes(options), cache=False)
        if classifier.head.transductive:
            raise InputError(
                f"{options.file} has a transductive head, so one client's answer would depend on "
                "the others' images; export it with another --head"
            )

    def rows(images: "Sequence[ImageFile]") -> Iterator[dict[str, Any]]:
        return (prediction_row(path, answer, 1) for path, answer in classifier.stream(images))

    return Served("Prediction", rows)


def _inspector(options: argparse.Namespace) -> "Served":
    import fsl_jax
    from fsl_jax.cli.own_classes import own_classes
    from fsl_jax.cli.rows import inspection_row
    from fsl_jax.reports.progress import say
    from fsl_jax.reports.text import threshold_line
    from fsl_jax.web.service import Served

    inspector: Any
    if exported(options):
        inspector = fsl_jax.OnnxInspector(options.file)
    else:
        inspector = fsl_jax.Inspector.load(options.file, method=own_classes(options), cache=False)
    say(threshold_line(inspector.alarm))
    return Served(
        "Inspection", lambda images: map(inspection_row, inspector.stream(images)), inspector.shapes
    )
