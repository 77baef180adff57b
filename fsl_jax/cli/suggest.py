"""Name the images that are most worth labelling next, best first."""

import argparse
import json

from fsl_jax.cli import options as shared
from fsl_jax.cli.parser import Parser
from fsl_jax.reports.text import printable
from fsl_jax.system.spreadsheets import as_csv


def make_parser() -> Parser:
    parser = Parser("fsl-jax suggest", __doc__)
    add = parser.add_argument
    add("pool", nargs="+", metavar="POOL", help=shared.IMAGES_HELP)
    add("--count", type=int, default=10, metavar="N", help="how many to name (10)")
    shared.add_support(parser, required=False)
    add(
        "--format",
        choices=("table", "csv", "json"),
        default="table",
        help="csv has an empty column for the labels, and then serves as --support",
    )
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    from fsl_jax.cli.model_flags import classifier_of, model_of
    from fsl_jax.data.sources.folders import find_images
    from fsl_jax.labelling import suggest
    from fsl_jax.reports.progress import Meter
    from fsl_jax.settings import require_range

    require_range("count", options.count, 1)
    files = find_images(options.pool, options.skip_unreadable)
    classifier = classifier_of(options) if options.support else None
    model = classifier.model if classifier else model_of(options, files)
    with Meter(len(files), "image", quiet_at_first=True) as meter:
        paths = suggest(
            files,
            options.count,
            classifier,
            model=model,
            skip_unreadable=options.skip_unreadable,
            cache=not options.no_cache,
            progress=meter.update,
        )
    if options.format == "json":
        print(json.dumps([{"path": path} for path in paths], indent=2))
    elif options.format == "csv":
        print(as_csv([("path", "label"), *((printable(path), "") for path in paths)]), end="")
    else:
        print("".join(printable(path) + "\n" for path in paths), end="")
