"""Measure a model on episodes of unseen classes, on labelled queries, on pairs, or on defects."""

import argparse
import json
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

from fsl_jax.cli import options as shared
from fsl_jax.cli.parser import Parser
from fsl_jax.errors import InputError
from fsl_jax.naming import flag
from fsl_jax.reports import PLOT_SUFFIXES, text
from fsl_jax.system.outputs import INSPECTOR, PLOT, is_ours, require_free


def make_parser() -> Parser:
    parser = Parser("fsl-jax evaluate", __doc__)
    add = parser.add_argument
    add("--data", default="omniglot", help=f"{shared.DATA_HELP} (omniglot)")
    add("--splits", metavar="FILE", help=shared.SPLITS_HELP)
    add("--retrieval", action="store_true", help="add Recall@k and MAP@R over all the test images")
    add("--pairs", type=Path, metavar="FILE.csv", help="verify these pairs: columns a, b and same")
    add("--impostors", metavar="SUFFIX", help=shared.IMPOSTORS_HELP)
    shared.add_false_accepts(parser)
    shared.add_support(parser, required=False)
    shared.add_answering(parser)
    shared.add_false_alarms(parser)
    shared.add_head(parser)
    add("--json", action="store_true", help="print the result as JSON")
    add(
        "--plot", type=Path, metavar="FILE", help="the confusion matrix or the ROC, as .png or .pdf"
    )
    shared.add_task(parser, "of the episodes (0)")
    shared.add_model(parser)
    return parser


def run(options: argparse.Namespace) -> None:
    from fsl_jax.episodes import EpisodeShape
    from fsl_jax.evaluation.draws import require_drawable

    shared.require_suffix("--plot", options.plot, *PLOT_SUFFIXES)
    require_free(options.plot, PLOT)
    if options.pairs:
        return _on_pairs(options)
    if (good := _good_examples(options)) is not None:
        return _on_defects(options, good)
    if options.false_alarms is not None:
        make_parser().error("--false-alarms needs good examples, and --data with a folder `good`")
    if options.reject_unknown and not options.support:
        make_parser().error("--reject-unknown needs --support; its missing classes are strangers")
    for name in ("splits", "retrieval", "impostors", "false_accepts") if options.support else ():
        if getattr(options, name):
            make_parser().error(f"{flag(name)} works on a data set, so not with --support")
    task = EpisodeShape(options.way, options.shot, 1 if options.query is None else options.query)
    require_drawable(task, options.episodes, options.seed)
    result = (_against_support if options.support else _on_episodes)(options)
    if options.json:
        print(json.dumps(result, indent=2))
    else:
        print(text.headline(result), text.caveats(result), "", text.breakdown(result), sep="\n")
        if "verification" in result:
            print("", text.verification_report(result["verification"]), sep="\n")
    if "verification" in result:
        return _plot(options.plot, "roc", result["verification"], text.subject(result))
    _plot(options.plot, "confusion", result, text.headline(result))


def _plot(path: Path | None, kind: str, figures: dict[str, Any], caption: str) -> None:
    if path:
        from fsl_jax.reports import plots  # matplotlib is slow to import

        plots.save(getattr(plots, kind)(figures), path, caption)


def _on_pairs(options: argparse.Namespace) -> None:
    from fsl_jax.cli.model_flags import classifier_of, model_of
    from fsl_jax.data.sources.pair_lists import read_pairs
    from fsl_jax.labelling import verify

    _refuse_with("--pairs", options, "data", "splits", "retrieval", "head", "false_alarms")
    pairs = read_pairs(options.pairs)
    judge = classifier_of(options) if options.support else model_of(options, [p.a for p in pairs])
    given = {name: getattr(options, name) for name in ("false_accepts", "impostors")}
    result = verify(pairs, judge, cache=not options.no_cache, **given)  # type: ignore[arg-type]
    report = f"{text.pairs_line(result)}\n{text.verification_report(result)}"
    print(json.dumps(result, indent=2) if options.json else report)
    _plot(options.plot, "roc", result, f"{result['pairs']:,} pairs of {options.pairs.name}")


def _good_examples(options: argparse.Namespace) -> list[Any] | None:
    """None unless this is an inspection: `--data` has `good`, and the examples are of one kind."""
    from fsl_jax.data.images.reading import is_image
    from fsl_jax.data.sources.folders import find_images
    from fsl_jax.data.sources.inspection_sets import read_inspection_set
    from fsl_jax.data.sources.support import saved_classifier

    with warnings.catch_warnings(action="ignore"), suppress(InputError):  # they are read again
        if not (found := read_inspection_set(Path(options.data), options.skip_unreadable)):
            return None
        if saved := saved_classifier(options.support or []):
            return [] if is_ours(saved, INSPECTOR) else None
        good = find_images(options.support, True) if options.support else found.examples
        one_folder = len({Path(file.name).parent for file in good}) == 1
        return good if one_folder and all(map(is_image, good)) else None
    return None


def _on_defects(options: argparse.Namespace, good: list[Any]) -> None:
    from fsl_jax.cli.model_flags import inspector_of
    from fsl_jax.labelling import measure_inspector

    of_others = ("splits", "retrieval", "plot", "head", "fast", "framing")
    _refuse_with("inspection", options, *of_others, "impostors", "false_accepts")
    inspector = inspector_of(options, good)
    result = measure_inspector(inspector, options.data, skip_unreadable=options.skip_unreadable)
    print(json.dumps(result, indent=2) if options.json else text.inspection_report(result))


def _refuse_with(task: str, options: argparse.Namespace, *names: str) -> None:
    parser = make_parser()
    for name in (*names, "use_names", "transductive", "reject_unknown"):
        if getattr(options, name) != parser.get_default(name):
            parser.error(f"{task} does not go with {flag(name)}")


def _on_episodes(options: argparse.Namespace) -> dict[str, Any]:
    from fsl_jax.cli.model_flags import model_of
    from fsl_jax.data.open_dataset import open_dataset
    from fsl_jax.evaluation import evaluate_dataset

    dataset = open_dataset(
        options.data,
        skip_unreadable=options.skip_unreadable,
        splits=options.splits,
        leaf_classes=options.leaf_classes,
        impostors=options.impostors,
    )
    model = model_of(options, dataset.sources)
    protocol = (
        "way",
        "shot",
        "query",
        "episodes",
        "seed",
        "transductive",
        "use_names",
        "retrieval",
        "false_accepts",
    )
    settings = {name: getattr(options, name) for name in protocol}
    return evaluate_dataset(model, dataset, head=options.head or "auto", **settings)


def _against_support(options: argparse.Namespace) -> dict[str, Any]:
    from fsl_jax.cli.model_flags import classifier_of
    from fsl_jax.data.sources.support import find_support
    from fsl_jax.labelling import measure

    shared.settle_rate(options)
    queries = find_support(options.data, options.skip_unreadable, leaf_classes=options.leaf_classes)
    result = measure(
        classifier_of(options),
        queries,
        transductive=options.transductive,
        skip_unreadable=options.skip_unreadable,
    )
    sources = {"data": options.data, "synthetic": False, "support": ", ".join(options.support)}
    return result | sources | {"episodes": 1, "seed": options.seed}
