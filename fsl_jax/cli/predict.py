"""Label images from a few examples of each class. No training is needed."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fsl_jax.classifier import Classifier, Prediction, embed_images
from fsl_jax.cli import options as shared
from fsl_jax.cli.main import Parser
from fsl_jax.data.folders import Classes, find_classes, find_images
from fsl_jax.data.images import ImageFile
from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.files import write_atomically
from fsl_jax.reports import page, text
from fsl_jax.reports.progress import Meter
from fsl_jax.settings import require_range

NEAREST_SHOWN = 3

Answers = Sequence[tuple[ImageFile, Prediction]]


def make_parser() -> Parser:
    parser = Parser("fsl-jax predict", __doc__)
    add = parser.add_argument
    add("queries", nargs="+", metavar="QUERY", help="images, or folders or zips of them")
    add("--support", required=True, metavar="DIR", help="a folder or zip with a sub-folder a class")
    shared.add_model(parser)
    add("--format", choices=("table", "csv", "json"), default="table")
    add("--top-k", type=int, default=1, metavar="K", help="list the K best classes (1)")
    add("--reject-below", type=float, default=0.0, metavar="SCORE", help='answer "none of these"')
    add(
        "--report",
        type=Path,
        metavar="FILE.html",
        help="show each query beside its nearest examples",
    )
    shared.add_skipping(parser)
    return parser


def run(arguments: list[str]) -> None:
    parser = make_parser()
    options = parser.parse_intermixed_args(arguments)
    require_range("top_k", options.top_k, 1)
    require_range("reject_below", options.reject_below, 0, 1)
    # `--report *.png` would otherwise overwrite a picture.
    if options.report and options.report.suffix.lower() not in (".html", ".htm"):
        parser.error("--report must name an .html file")
    support, files = find_classes(options.support), find_images(options.queries)
    skip = options.skip_unreadable
    classifier = Classifier.from_examples(support, options.model, skip_unreadable=skip)
    neighbours = Neighbours(classifier, support) if options.report else None

    answers: list[tuple[ImageFile, Prediction]] = []
    nearest = []
    with Meter(len(files), "image") as meter:
        for chunk in embed_images(classifier.model, files, skip):
            predictions = classifier._label(chunk.features, options.top_k, options.reject_below)
            answers += zip((files[p] for p in chunk.positions), predictions, strict=True)
            if neighbours:
                nearest += neighbours.of(chunk.features)
            meter.update(chunk.positions[-1] + 1)
    if not answers:
        raise InputError("none of the queries could be read")
    print(_formatted(answers, options.format))
    if options.report:
        rows = [
            page.Row(f, p.label, p.score, n) for (f, p), n in zip(answers, nearest, strict=True)
        ]
        write_atomically(options.report, page.render(rows, options.model).encode())


class Neighbours:
    """Finds a query's nearest support images, by scoring each as a class of one shot."""

    def __init__(self, classifier: Classifier, support: Classes) -> None:
        self._model = classifier.model
        everything = [(name, file) for name, files in support.items() for file in files]
        # The classifier has already refused, or reported, those that cannot be read.
        with warnings.catch_warnings(action="ignore", category=FewShotWarning):
            chunks = list(embed_images(self._model, [file for _, file in everything], True))
        self._examples = [everything[p] for chunk in chunks for p in chunk.positions]
        self._features = np.concatenate([chunk.features for chunk in chunks])[:, None]

    def of(self, features: np.ndarray) -> list[list[tuple[str, ImageFile]]]:
        ranks = np.argsort(-self._model.score(self._features, features), axis=1, kind="stable")
        return [[self._examples[index] for index in row] for row in ranks[:, :NEAREST_SHOWN]]


def _formatted(answers: Answers, style: str) -> str:
    if style == "json":
        entries = [
            {"path": file.name, "label": p.label, "score": p.score}
            | {"top": [{"label": label, "score": score} for label, score in p.top]}
            for file, p in answers
        ]
        return json.dumps(entries, indent=2)
    ranks = range(2, len(answers[0][1].top) + 1)
    rows = [
        ["path", "label", "score", *(f"{c}_{rank}" for rank in ranks for c in ("label", "score"))]
    ]
    rejected = "" if style == "csv" else "(none of these)"
    for file, p in answers:
        others = [cell for label, score in p.top[1:] for cell in (label, f"{score:.4f}")]
        rows.append(
            [file.name, rejected if p.label is None else p.label, f"{p.score:.4f}", *others]
        )
    return text.as_csv(rows).removesuffix("\n") if style == "csv" else text.table(rows)
