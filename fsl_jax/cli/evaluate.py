"""Measure a model on episodes of unseen classes, or with --support on a labelled query folder."""

import argparse
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from fsl_jax.classifier import Classifier, embed_images, warn_of_photos
from fsl_jax.cli import options as shared
from fsl_jax.cli.main import Parser
from fsl_jax.data.dataset import canonical, require_episodes, unseen
from fsl_jax.data.folders import find_classes
from fsl_jax.data.sources import open_dataset
from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.evaluation import Evaluation, evaluate
from fsl_jax.model import Model
from fsl_jax.model_file import load_model
from fsl_jax.reports import text
from fsl_jax.results import about_accuracy, about_model, summarise


def make_parser() -> Parser:
    parser = Parser("fsl-jax evaluate", __doc__)
    shared.add_model(parser)
    add = parser.add_argument
    add("--data", default="omniglot", help=f"{shared.DATA_HELP} (omniglot)")
    add("--support", metavar="DIR", help="label the folder --data from these examples; no episodes")
    add("--transductive", action="store_true", help="normalise by each episode's own statistics")
    add("--json", action="store_true", help="print the result as JSON")
    add("--plot", type=Path, metavar="FILE.png", help="draw the hardest classes and the confusions")
    shared.add_skipping(parser)
    shared.add_task(parser)
    return parser


def run(arguments: list[str]) -> None:
    parser = make_parser()
    options = parser.parse_args(arguments)
    if options.support and options.transductive:
        parser.error("--transductive works on episodes, so not with --support")
    if options.plot and options.plot.suffix.lower() != ".png":
        parser.error("--plot must name a .png file")
    shared.task_of(options, {})
    model = load_model(options.model)
    result = (_against_support if options.support else _on_episodes)(model, options)
    if options.json:
        print(json.dumps(result, indent=2))
    else:
        print(text.headline(result), text.breakdown(result), sep="\n\n")
    if options.plot:
        from fsl_jax.reports import plots  # matplotlib is slow to import

        plots.save(plots.confusion(result), options.plot, text.headline(result))


def _on_episodes(model: Model, options: argparse.Namespace) -> dict[str, Any]:
    dataset = open_dataset(options.data, skip_unreadable=options.skip_unreadable)
    if model.preprocessing.colour == "ink" and dataset.preprocessing.colour != "ink":
        warn_of_photos()
    candidates = dataset.splits.get("test") or list(dataset.sizes)
    names = unseen(candidates, model.seen_classes)
    if known := len(candidates) - len(names):
        message = f"{known} classes are left out: the model was trained or chosen on those names"
        warnings.warn(message, FewShotWarning, 1)
    sizes = dataset.sizes_of(names)
    task = shared.task_of(options, sizes)
    require_episodes(sizes, task.way, task.shot, task.query, split="unseen")
    protocol = {name: getattr(options, name) for name in ("episodes", "seed", "transductive")}
    evaluation = evaluate(model, dataset.read(names, model.preprocessing), task, **protocol)
    return summarise(model, dataset, evaluation, task, **protocol)


def _against_support(model: Model, options: argparse.Namespace) -> dict[str, Any]:
    support, queries = find_classes(options.support), find_classes(options.data)
    if strangers := unseen(list(queries), support):
        raise InputError(f"{options.support} has no examples of {', '.join(strangers)}")
    classifier = Classifier.from_examples(support, model, skip_unreadable=options.skip_unreadable)
    number = {canonical(name): index for index, name in enumerate(classifier.classes)}
    labels = [number[canonical(name)] for name, files in queries.items() for _ in files]
    files = [file for files in queries.values() for file in files]
    answers = [
        (labels[position], number[canonical(prediction.top[0][0])])
        for chunk in embed_images(model, files, options.skip_unreadable)
        for position, prediction in zip(
            chunk.positions, classifier._label(chunk.features), strict=True
        )
    ]
    if not answers:
        raise InputError(f"{options.data} has no image to read")
    truth, predicted = np.transpose(answers)
    return {
        **about_model(model),
        "data": options.data,
        "synthetic": False,
        "support": options.support,
        "way": len(support),
        "shot": min(map(len, support.values())),
        "queries": len(answers),
        "episodes": 1,
        "seed": options.seed,
        "transductive": False,
        **about_accuracy(Evaluation.of(classifier.classes, truth, predicted, truth == predicted)),
    }
