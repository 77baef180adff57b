"""Label images from a few examples of each class. No training is needed."""

import argparse
import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fsl_jax.cli import options as shared
from fsl_jax.cli.parser import Parser, Summary
from fsl_jax.errors import FewShotWarning, InputError, counted
from fsl_jax.naming import NONE_OF_THESE
from fsl_jax.reports import text
from fsl_jax.settings import require_range
from fsl_jax.system.outputs import REPORT, require_free, write_output

if TYPE_CHECKING:
    from fsl_jax import Sorter
    from fsl_jax.data.images.opening import ImageFile
    from fsl_jax.web.report import ReportRow

NEAREST_SHOWN = 3
FIXED_BY_EXPORT = (
    *("top_k", "transductive", "reject_unknown", "head", "use_names"),
    *("model", "method", "backbone", "framing", "fast"),
)
SUMMARY = Summary(
    usage="--support SUPPORT QUERY...",
    example="--support examples/ new/ --report labels.html",
    groups={
        "images": ["QUERY...", "--support SUPPORT"],
        "answers": ["--reject-unknown [RATE]", "--top-k K", "--model MODEL", "--fast"],
        "output": ["--format FORMAT", "--report FILE.html", "--sort-into DIR"],
    },
)


class Answerer(NamedTuple):
    """A classifier of either kind, and what its user is told to beware of."""

    classes: tuple[str, ...]
    stream: Callable[..., Any]
    cautions: list[str]
    cut_off: float | None = None  # the score under which it rejects, if that is known


def make_parser() -> Parser:
    parser = Parser("fsl-jax predict", __doc__, SUMMARY)
    add = parser.add_argument
    add(
        "queries",
        nargs="*",
        metavar="QUERY",
        help="the images to label, or folders or zips of them",
    )
    shared.add_support(parser, required=True)
    shared.add_format(parser)
    add("--top-k", type=int, default=1, metavar="K", help="list the K best classes (default: 1)")
    shared.add_answering(parser)
    add(
        "--reject-below",
        type=float,
        default=0.0,
        metavar="SCORE",
        help='answer "none of these" under this score',
    )
    shared.add_head(parser)
    add("--report", type=Path, metavar="FILE.html", help="write a page of the images, by label")
    add(
        "--sort-into",
        type=Path,
        metavar="DIR",
        help="copy each image into a folder named for its label",
    )
    add("--link", action="store_true", help="with --sort-into, make links in place of copies")
    shared.add_model(parser)
    return parser


def exported(options: argparse.Namespace) -> bool:
    return shared.names_onnx(options.support)


def run(options: argparse.Namespace) -> None:
    shared.settle_rate(options)
    if not options.queries:
        make_parser().error("name the images to label, or their folder")
    if options.link and not options.sort_into:
        make_parser().error("--link goes with --sort-into")
    shared.require_suffix("--report", options.report, ".html", ".htm")
    require_free(options.report, REPORT)
    harm = "the model's guesses would become examples"
    shared.require_outside("--sort-into", options.sort_into, options.support, harm)
    require_range("top_k", options.top_k, 1)
    require_range("reject_below", options.reject_below, 0, 1)
    _predict(options)


def _predict(options: argparse.Namespace) -> None:
    """Whatever stops it, the rows, the copies and the report so far are kept."""
    from fsl_jax import Sorter
    from fsl_jax.cli.reading_flags import files_of, watching
    from fsl_jax.cli.rows import RowWriter
    from fsl_jax.reports.progress import say
    from fsl_jax.web.report import ReportRow

    files = files_of(options, options.queries)
    answerer = (_from_onnx if exported(options) else _from_support)(options)
    classes, stream = answerer.classes, answerer.stream

    sorter, rows, done = None, list[ReportRow](), 0
    with ExitStack() as ending:
        if options.sort_into:
            sorter = Sorter(options.sort_into, classes, link=options.link)
            files = _unsorted(files, sorter)
            ending.callback(lambda: say(_counts(sorter)))
        if options.report:
            ending.callback(_write_report, options, rows, len(files), answerer)
        by_path = {file.name: file for file in files}
        writer = RowWriter(options.format, list(by_path), classes, options.top_k)
        ending.enter_context(writer)
        reading = ending.enter_context(watching(options, len(files)))
        answers = stream(files, reject_below=options.reject_below, **reading)
        for path, prediction in ending.enter_context(closing(answers)):
            if options.report:
                rows.append(ReportRow(by_path[path], prediction))
            writer.write(path, prediction)
            if sorter:
                sorter.add(by_path[path], prediction.label)
            done += 1
    if not done:
        raise InputError("none of the queries could be read")


def _from_support(options: argparse.Namespace) -> Answerer:
    from fsl_jax.cli.model_flags import classifier_of, warn_of_examples
    from fsl_jax.reports.progress import say

    classifier = classifier_of(options)
    classifier.predict([], transductive=options.transductive)  # refuses before anything is written
    cautions = warn_of_examples(classifier)
    if options.transductive or classifier.head.transductive:
        cautions.append("each answer depends on the other queries, since the head is transductive")
        say(f"note: {cautions[-1]}")
    stream = partial(
        classifier.stream,
        top_k=max(options.top_k, 2),  # the report shows the runner-up
        transductive=options.transductive,
        nearest=NEAREST_SHOWN if options.report else 0,
    )
    cut_off = classifier.rejection.score if classifier.rejection else None
    return Answerer(classifier.classes, stream, cautions, cut_off)


def _from_onnx(options: argparse.Namespace) -> Answerer:
    from fsl_jax import OnnxClassifier

    path = shared.exported_support(make_parser(), options, *FIXED_BY_EXPORT)
    classifier, options.model = OnnxClassifier(path), path
    return Answerer(classifier.classes, classifier.stream, [])


def _unsorted(files: "list[ImageFile]", sorter: "Sorter") -> "list[ImageFile]":
    """What an earlier call sorted into a sub-folder of the queries is not sorted again."""
    folders = {folder.resolve() for folder in sorter.folders.values()}
    kept = [file for file in files if Path(file.name).parent.resolve() not in folders]
    if not kept:
        raise InputError("all the queries lie in the labels' folders; choose another --sort-into")
    if len(kept) < len(files):
        message = f"left out {counted(len(files) - len(kept), 'image')} in the sorted folders"
        warnings.warn(message, FewShotWarning, 1)
    return kept


def _write_report(
    options: argparse.Namespace, rows: "list[ReportRow]", total: int, answerer: Answerer
) -> None:
    from fsl_jax.web.report import predictions_page

    cautions, cut_off = answerer.cautions, max(answerer.cut_off or 0, options.reject_below or 0)
    if missing := total - len(rows):
        absent = f"{counted(missing, 'image is', 'images are')} missing from this report"
        cautions = [f"{absent}, being unreadable or not reached before the run stopped", *cautions]
    if rows:
        page = predictions_page(rows, options.model, cautions, cut_off)
        write_output(options.report, REPORT, page.encode())


def _counts(sorter: "Sorter") -> str:
    rows = [
        (NONE_OF_THESE if label is None else label, sorter.counts[label], folder)
        for label, folder in sorter.folders.items()
        if label is not None or sorter.counts[None]
    ]
    return text.table([("label", "images", "folder"), *rows])
