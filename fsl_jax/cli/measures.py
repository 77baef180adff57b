"""The four measures of `evaluate`: on episodes, on labelled queries, on pairs and on defects."""

import argparse
import json
import warnings
from pathlib import Path
from typing import Any

from fsl_jax import InputError, measure, measure_inspector, open_dataset, verify
from fsl_jax.cli.model_flags import classifier_of, inspector_of, model_and_support, model_of
from fsl_jax.cli.options import OF_THE_ALARM, settle_rate
from fsl_jax.cli.reading_flags import reader_of, watching
from fsl_jax.data.images.opening import ImageFile, is_image
from fsl_jax.data.images.reader import Reader
from fsl_jax.data.sources.folders import find_images
from fsl_jax.data.sources.inspection_sets import (
    InspectionSet,
    SeveralProductsError,
    read_inspection_set,
)
from fsl_jax.data.sources.pair_lists import read_pairs
from fsl_jax.data.sources.support import find_support, saved_classifier
from fsl_jax.data.sources.trees import is_tree
from fsl_jax.episodes import EpisodeShape
from fsl_jax.evaluation import evaluate_dataset
from fsl_jax.evaluation.draws import require_drawable
from fsl_jax.reports import text
from fsl_jax.system.outputs import INSPECTOR, is_ours

OF_DATA = ("skip_unreadable", "splits", "leaf_classes", "impostors")
OF_EPISODES = (
    *("way", "shot", "query", "min_way", "min_shot", "episodes", "seed", "cache"),
    *("transductive", "use_names", "retrieval", "false_accepts"),
)


def on_episodes(options: argparse.Namespace) -> None:
    task = EpisodeShape(options.way, options.shot, 1 if options.query is None else options.query)
    require_drawable(task, options.episodes, options.seed)
    dataset = open_dataset(options.data, **_given(options, *OF_DATA))
    model, head = model_of(options, dataset.sources), options.head or "auto"
    _show_accuracy(
        options, evaluate_dataset(model, dataset, head=head, **_given(options, *OF_EPISODES))
    )


def on_queries(options: argparse.Namespace) -> None:
    settle_rate(options)
    queries = find_support(options.data, reader_of(options), leaf_classes=options.leaf_classes)
    classifier = classifier_of(options)
    with watching(options, sum(map(len, queries.values()))) as reading:
        result = measure(classifier, queries, transductive=options.transductive, **reading)
    sources = {"data": options.data, "synthetic": False, "support": ", ".join(options.support)}
    _show_accuracy(options, result | sources | {"episodes": 1, "seed": options.seed})


def on_pairs(options: argparse.Namespace) -> None:
    pairs: Any = read_pairs(options.pairs)
    model, support = model_and_support(options, [pair.a for pair in pairs])
    given = _given(options, "false_accepts", "impostors", "cache")
    with watching(options, len({file.name for pair in pairs for file in pair[:2]})) as reading:
        result = verify(pairs, support or model, **given, **reading)
    _show(options, result, text.pairs_line(result), text.verification_report(result))
    _plot(options, "roc_curves", result, f"{result['pairs']:,} pairs of {options.pairs.name}")


def on_defects(options: argparse.Namespace, good: list[ImageFile], tested: int) -> None:
    inspector = inspector_of(options, good)
    with watching(options, tested) as reading:
        result = measure_inspector(inspector, options.data, **reading)
    _show(options, result, text.inspection_report(result))


def inspection_in(options: argparse.Namespace) -> tuple[list[ImageFile], int] | None:
    """The good examples and the number of tests, if this is an inspection: `--data` has a
    folder of good images, and the examples lie in one folder.
    """
    with warnings.catch_warnings(action="ignore"):  # they are read again
        try:
            found = read_inspection_set(Path(options.data), reader_of(options))
            saved = saved_classifier(options.support or [])
            good = [] if saved or not found else _examples_for(found, options.support)
        except SeveralProductsError:
            raise
        except InputError:  # another measure will say why
            return None
    if not found:
        return None
    tested = sum(map(len, found.kinds.values()))
    if saved:
        return ([], tested) if is_ours(saved, INSPECTOR) else None
    given = _given(options, *OF_THE_ALARM).values()
    asked_for = any(value is not None and value is not False for value in given)  # 0 == False
    if found.may_be_classes and options.support and not asked_for:
        return None
    if found.masks and not good:
        raise InputError(
            f"{options.data} does not say which images are the good examples. Name them with "
            "--support, or for VisA put its folder split_csv beside the product's"
        )
    one_folder = len({Path(file.name).parent for file in good}) == 1
    return (good, tested) if one_folder and all(map(is_image, good)) else None


def _examples_for(tested: InspectionSet, support: list[str] | None) -> list[ImageFile]:
    """A folder of classes stays one, even if a class is named `good`."""
    if not support:
        return tested.examples
    if len(support) == 1 and is_tree(place := Path(support[0])):
        whole = read_inspection_set(place, Reader(True))
        if whole and whole.examples:
            return whole.examples
    return find_images(support, Reader(True))


def _given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: getattr(options, name) for name in names}


def _show(options: argparse.Namespace, result: dict[str, Any], *lines: str) -> None:
    print(json.dumps(result, indent=2) if options.json else "\n".join(lines))


def _show_accuracy(options: argparse.Namespace, result: dict[str, Any]) -> None:
    lines = text.headline(result), text.caveats(result), "", text.breakdown(result)
    if figures := result.get("verification"):
        _show(options, result, *lines, "", text.verification_report(figures))
        _plot(options, "roc_curves", figures, text.subject(result))
    else:
        _show(options, result, *lines)
        _plot(options, "confusion", result, text.headline(result))


def _plot(options: argparse.Namespace, kind: str, figures: dict[str, Any], caption: str) -> None:
    if options.plot:
        from fsl_jax.reports import plots  # matplotlib is slow to import

        plots.save_figure(getattr(plots, kind)(figures), options.plot, caption)
