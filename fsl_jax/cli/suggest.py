"""Name the images that are most worth labelling next, best first."""

import argparse
import json

from fsl_jax.cli import options as shared
from fsl_jax.cli.parser import Parser, Summary
from fsl_jax.reports.text import printable, table_or_csv

SUMMARY = Summary(
    usage="POOL...",
    example="pile/ --count 40 --format csv > labels.csv",
    groups={
        "images": ["POOL...", "--support SUPPORT"],
        "model": ["--model MODEL", "--fast"],
        "output": ["--count N", "--format FORMAT"],
    },
)


def make_parser() -> Parser:
    parser = Parser("fsl-jax suggest", __doc__, SUMMARY)
    add = parser.add_argument
    add("pool", nargs="+", metavar="POOL", help=shared.IMAGES_HELP)
    add("--count", type=int, default=10, metavar="N", help="how many images to name (default: 10)")
    shared.add_support(parser, required=False, purpose="any examples so far")
    shared.add_format(
        parser, ". A csv has an empty column for your labels, and then serves as --support"
    )
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    from fsl_jax import suggest
    from fsl_jax.cli.model_flags import model_and_support
    from fsl_jax.cli.reading_flags import files_of, watching
    from fsl_jax.settings import require_range

    require_range("count", options.count, 1)
    files = files_of(options, options.pool)
    model, support = model_and_support(options, files)
    with watching(options, len(files)) as reading:
        paths = suggest(files, options.count, support, model=model, cache=options.cache, **reading)
    if options.format == "json":
        print(json.dumps([{"path": path} for path in paths], indent=2))
    elif options.format == "csv":
        print(table_or_csv([("path", "label"), *((path, "") for path in paths)], "csv"), end="")
    else:
        print("".join(printable(path) + "\n" for path in paths), end="")
