"""Say whether an image shows the same class as another, or as several references."""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from fsl_jax.cli import options as shared
from fsl_jax.cli.parser import Parser, Summary
from fsl_jax.reports.text import NO_VERDICT, chance, table_or_csv

VERDICTS = {True: "same", False: "different", None: ""}
SUMMARY = Summary(
    usage="(IMAGE IMAGE... | --pairs FILE.csv)",
    example="a.jpg b.jpg --support examples/",
    groups={
        "images": ["IMAGE...", "--pairs FILE.csv"],
        "verdict": [
            "--model MODEL",
            "--support SUPPORT",
            "--false-accepts RATE",
            "--threshold SCORE",
        ],
        "output": ["--json"],
    },
)


def make_parser() -> Parser:
    parser = Parser("fsl-jax compare", __doc__, SUMMARY)
    add = parser.add_argument
    add("images", nargs="*", metavar="IMAGE", help="one image, then the others or their folder")
    add("--pairs", type=Path, metavar="FILE.csv", help="compare the columns a and b of each row")
    shared.add_support(parser, required=False, purpose='classes that show what "the same" means')
    add(
        "--threshold",
        type=float,
        metavar="SCORE",
        help="the least score that counts as the same",
    )
    shared.add_false_accepts(parser)
    add("--json", action="store_true", help=shared.JSON_HELP)
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    if options.images if options.pairs else len(options.images) < 2:
        make_parser().error("give two images or more, or else --pairs")
    from fsl_jax.reports.progress import say

    if any(answer.same is None for answer in (_of_pairs if options.pairs else _of_one)(options)):
        say(f"note: {NO_VERDICT}")


def _of_one(options: argparse.Namespace) -> list[Any]:
    from fsl_jax import compare
    from fsl_jax.cli.reading_flags import files_of
    from fsl_jax.data.images.opening import settled

    query, references = settled(options.images[0]), files_of(options, options.images[1:])
    answer = _call(partial(compare, query, references), options, [query, *references])
    line = f"similarity {chance(answer.score, 3)}"
    if answer.same is not None:
        figures = f"score {chance(answer.score, 3)}, threshold {answer.threshold:.3f}"
        line = f"{VERDICTS[answer.same]} ({figures})"
    print(json.dumps(answer._asdict()) if options.json else line)
    return [answer]


def _of_pairs(options: argparse.Namespace) -> list[Any]:
    from fsl_jax import compare_pairs
    from fsl_jax.data.sources.pair_lists import read_pairs

    pairs = read_pairs(options.pairs, answered=False)
    images = list({file.name: file for pair in pairs for file in pair[:2]}.values())
    answers = _call(partial(compare_pairs, pairs), options, images)
    rows = [
        (a.name, b.name, found) for (a, b, _), found in zip(pairs, answers, strict=True) if found
    ]
    if options.json:
        print(json.dumps([{"a": a, "b": b, **found._asdict()} for a, b, found in rows], indent=2))
    else:
        cells = [(a, b, chance(found.score), VERDICTS[found.same]) for a, b, found in rows]
        # Under `same`, a model's verdicts could be taken for the truth.
        print(table_or_csv([("a", "b", "score", "verdict"), *cells], "csv"), end="")
    return [found for _, _, found in rows]


def _call(job: Callable[..., Any], options: argparse.Namespace, images: list[Any]) -> Any:
    from fsl_jax.cli.model_flags import model_and_support
    from fsl_jax.cli.reading_flags import watching

    model: Any = options.model
    if options.pairs and model == "auto" and not options.support:  # each pair chooses for itself
        if options.framing or options.fast:
            make_parser().error("with --pairs, --framing and --fast need --model")
        support = None
    else:
        model, support = model_and_support(options, images)
    given = {name: getattr(options, name) for name in ("threshold", "false_accepts", "cache")}
    with watching(options, len(images)) as reading:
        return job(model, support=support, **given, **reading)
