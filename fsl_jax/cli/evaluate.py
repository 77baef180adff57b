"""Measure a model on episodes of unseen classes, on labelled queries, or on a list of pairs."""

import argparse
import json
from pathlib import Path
from typing import Any

from fsl_jax.cli import options as shared
from fsl_jax.cli.main import Parser
from fsl_jax.naming import flag
from fsl_jax.reports import PLOT_SUFFIXES, text


def make_parser() -> Parser:
    parser = Parser("fsl-jax evaluate", __doc__)
    add = parser.add_argument
    add("--data", default="omniglot", help=f"{shared.DATA_HELP} (omniglot)")
    add("--splits", metavar="FILE", help=shared.SPLITS_HELP)
    add("--retrieval", action="store_true", help="add Recall@k and MAP@R over all the test images")
    add("--pairs", type=Path, metavar="FILE.csv", help="verify these pairs: columns a, b and same")
    shared.add_support(parser, required=False)
    shared.add_answering(parser)
    shared.add_head(parser)
    add("--json", action="store_true", help="print the result as JSON")
    add("--plot", type=Path, metavar="FILE", help="draw the confusion matrix, as .png or .pdf")
    shared.add_task(parser)
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    from fsl_jax.episodes import EpisodeShape
    from fsl_jax.evaluation.draws import require_drawable

    shared.require_suffix("--plot", options.plot, *PLOT_SUFFIXES)
    if options.pairs:
        return _on_pairs(options)
    if options.reject_unknown and not options.support:
        make_parser().error("--reject-unknown needs --support; its missing classes are strangers")
    if options.support and (options.splits or options.retrieval):
        make_parser().error("--splits and --retrieval work on a data set, so not with --support")
    task = EpisodeShape(options.way, options.shot, 1 if options.query is None else options.query)
    require_drawable(task, options.episodes, options.seed)
    result = (_against_support if options.support else _on_episodes)(options)
    if options.json:
        print(json.dumps(result, indent=2))
    else:
        print(text.headline(result), text.caveats(result), "", text.breakdown(result), sep="\n")
    if options.plot:
        from fsl_jax.reports import plots  # matplotlib is slow to import

        plots.save(plots.confusion(result), options.plot, text.headline(result))


def _on_pairs(options: argparse.Namespace) -> None:
    from fsl_jax.cli.opening import classifier_of, model_of
    from fsl_jax.data.pair_lists import read_pairs
    from fsl_jax.labelling import verify

    parser = make_parser()
    for name in (
        *("data", "splits", "retrieval", "plot", "head", "use_names"),
        *("transductive", "reject_unknown"),
    ):
        if getattr(options, name) != parser.get_default(name):
            parser.error(f"--pairs does not go with {flag(name)}")
    pairs = read_pairs(options.pairs)
    judge = classifier_of(options) if options.support else model_of(options, [p.a for p in pairs])
    result = verify(pairs, judge, cache=not options.no_cache)
    print(json.dumps(result, indent=2) if options.json else text.pairs_line(result))


def _on_episodes(options: argparse.Namespace) -> dict[str, Any]:
    from fsl_jax.cli.opening import model_of
    from fsl_jax.data.sources import open_dataset
    from fsl_jax.evaluation import evaluate_dataset

    dataset = open_dataset(
        options.data, skip_unreadable=options.skip_unreadable, splits=options.splits
    )
    model = model_of(options, [files[0] for files in dataset.sources.values()])
    protocol = (
        "way",
        "shot",
        "query",
        "episodes",
        "seed",
        "transductive",
        "use_names",
        "retrieval",
    )
    settings = {name: getattr(options, name) for name in protocol}
    return evaluate_dataset(model, dataset, head=options.head or "auto", **settings)


def _against_support(options: argparse.Namespace) -> dict[str, Any]:
    from fsl_jax.cli.opening import classifier_of
    from fsl_jax.data.support import find_support
    from fsl_jax.labelling import measure

    rate, queries = shared.rate_of(options), find_support(options.data, options.skip_unreadable)
    result = measure(
        classifier_of(options),
        queries,
        reject_unknown=rate,
        transductive=options.transductive,
        skip_unreadable=options.skip_unreadable,
    )
    sources = {"data": options.data, "synthetic": False, "support": ", ".join(options.support)}
    return result | sources | {"episodes": 1, "seed": options.seed}
