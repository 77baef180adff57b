"""Measure a model on episodes, on labelled images, on pairs or on defects."""

import argparse
from pathlib import Path

from fsl_jax.cli import options as shared
from fsl_jax.cli.parser import Parser, Summary
from fsl_jax.reports import PLOT_SUFFIXES
from fsl_jax.system.outputs import PLOT, require_free

VARYING = ("min_way", "min_shot")
OF_LABELLING = ("head", "use_names", "transductive", "reject_unknown")
OF_A_DATA_SET = ("splits", "retrieval", "impostors", "false_accepts", *VARYING)
SUMMARY = Summary(
    usage="[--model MODEL] [--data DATA]",
    example="--model runs/relation --data omniglot --way 20 --shot 1",
    groups={
        "what to measure": ["--model MODEL", "--data DATA"],
        "on episodes": ["--way N", "--shot N"],
        "or else": ["--support SUPPORT", "--pairs FILE.csv"],
        "output": ["--json", "--plot FILE"],
    },
)


def make_parser() -> Parser:
    parser = Parser("fsl-jax evaluate", __doc__, SUMMARY)
    add = parser.add_argument
    add("--data", default="omniglot", help=shared.DATA_HELP)
    add("--splits", metavar="FILE", help=shared.SPLITS_HELP)
    add("--retrieval", action="store_true", help="add Recall@k and MAP@R over all the test images")
    add(
        "--pairs",
        type=Path,
        metavar="FILE.csv",
        help="verify pairs, from the columns a, b and same",
    )
    add("--impostors", metavar="SUFFIX", help=shared.IMPOSTORS_HELP)
    shared.add_false_accepts(parser)
    shared.add_support(
        parser,
        required=False,
        purpose="good parts to inspect by, or examples to label from",
    )
    shared.add_answering(parser)
    shared.add_alarm(parser)
    shared.add_head(parser)
    add("--json", action="store_true", help=shared.JSON_HELP)
    add(
        "--plot",
        type=Path,
        metavar="FILE",
        help="draw the confusion matrix or the ROC curve. FILE ends in .png or .pdf",
    )
    shared.add_task(parser, "the seed of the episodes (default: 0)")
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    from fsl_jax.cli import measures

    shared.require_suffix("--plot", options.plot, *PLOT_SUFFIXES)
    require_free(options.plot, PLOT)
    if options.pairs:
        _refuse(options, "--pairs", "data", "splits", "retrieval", *shared.OF_THE_ALARM)
        _refuse(options, "--pairs", *OF_LABELLING, *VARYING)
        return measures.on_pairs(options)
    if inspection := measures.inspection_in(options):
        _refuse(options, "inspection", "plot", "framing", *OF_A_DATA_SET, *OF_LABELLING)
        return measures.on_defects(options, *inspection)
    cause = "inspection needs good examples, and --data with a folder `good`; leave out"
    shared.refuse_flags(make_parser(), options, cause, *shared.OF_THE_ALARM)
    if options.support:
        _refuse(options, "--support", *OF_A_DATA_SET)
        return measures.on_queries(options)
    if options.reject_unknown:
        make_parser().error("--reject-unknown needs --support, and --data with some other classes")
    return measures.on_episodes(options)


def _refuse(options: argparse.Namespace, measure: str, *names: str) -> None:
    shared.refuse_flags(make_parser(), options, f"{measure} does not go with", *names)
