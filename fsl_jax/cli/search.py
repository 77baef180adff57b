"""Find the images in a gallery that are most like each query."""

import argparse
import json
from pathlib import Path

from fsl_jax.cli import options as shared
from fsl_jax.cli.parser import Parser, Summary
from fsl_jax.reports import text
from fsl_jax.settings import require_range
from fsl_jax.system.outputs import REPORT, require_free, write_output

SUMMARY = Summary(
    usage="QUERY... --in GALLERY",
    example="shoe.jpg --in catalogue/ --report found.html",
    groups={
        "images": ["QUERY...", "--in GALLERY"],
        "model": ["--model MODEL", "--fast"],
        "output": ["--top-k N", "--format FORMAT", "--report FILE.html"],
    },
)


def make_parser() -> Parser:
    parser = Parser("fsl-jax search", __doc__, SUMMARY)
    add = parser.add_argument
    add("queries", nargs="+", metavar="QUERY", help=shared.IMAGES_HELP)
    add(
        "--in",
        dest="gallery",
        action="append",
        required=True,
        metavar="GALLERY",
        help="the folder or zip of images to search. Repeat the flag for several",
    )
    add(
        "--top-k",
        type=int,
        default=5,
        metavar="N",
        help="matches to list for each query (default: 5)",
    )
    shared.add_format(parser)
    add(
        "--report",
        type=Path,
        metavar="FILE.html",
        help="write a page of each query beside its matches",
    )
    shared.add_support(parser, required=False, purpose="classes that show which differences matter")
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    from fsl_jax import search
    from fsl_jax.cli.model_flags import model_and_support
    from fsl_jax.cli.reading_flags import files_of, watching

    require_range("top_k", options.top_k, 1)
    shared.require_suffix("--report", options.report, ".html", ".htm")
    require_free(options.report, REPORT)
    queries, gallery = files_of(options, options.queries), files_of(options, options.gallery)
    model, support = model_and_support(options, gallery)
    with watching(options, len(gallery)) as reading:
        given = {"top_k": options.top_k, "support": support, "cache": options.cache}
        found = search(queries, gallery, model, **given, **reading)
    if options.format == "json":
        entries = [{"path": path, "matches": [m._asdict() for m in best]} for path, best in found]
        print(json.dumps(entries, indent=2))
    else:
        rows = [("path", "rank", "match", "score")] + [
            (path, str(rank), each.path, text.chance(each.score))
            for path, best in found
            for rank, each in enumerate(best, 1)
        ]
        print(text.table_or_csv(rows, options.format), end="")
    if options.report:
        from fsl_jax.web.matches import search_page

        write_output(options.report, REPORT, search_page(found, options.model).encode())
