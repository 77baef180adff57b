"""The work of `predict`. Whatever stops it, the rows, the copies and the report so far are kept."""

import argparse
import dataclasses
import warnings
from contextlib import ExitStack, closing
from pathlib import Path

from fsl_jax.cli.opening import classifier_of
from fsl_jax.data.folders import find_images
from fsl_jax.data.images import ImageFile
from fsl_jax.data.tables import find_file
from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.files import write_atomically
from fsl_jax.labelling.answering import Answerer, Request
from fsl_jax.labelling.classifier import Classifier, answerer_of
from fsl_jax.labelling.embedding import Embedded, embed_chunks
from fsl_jax.labelling.sorting import Sorter
from fsl_jax.models.head_choice import is_transductive
from fsl_jax.reports import page, text
from fsl_jax.reports.progress import Meter, say
from fsl_jax.reports.rows import RowWriter

NEAREST_SHOWN = 3


def predict(options: argparse.Namespace) -> None:
    top_k, skip = options.top_k, options.skip_unreadable
    request = Request(top_k, options.reject_below, options.reject_unknown, options.transductive)
    request = dataclasses.replace(request, top_k=max(top_k, 2))  # the report shows the runner-up
    files = find_images(options.queries, skip)
    classifier = classifier_of(options)
    answerer = answerer_of(classifier)
    answerer.require_possible(request)
    warn_of_examples(classifier)
    if is_transductive(answerer.head, options.transductive):
        say("note: transductive, so each answer depends on the other queries")

    sorter, rows, done = None, list[page.Row](), 0
    with ExitStack() as ending:
        if options.sort_into:
            sorter = Sorter(options.sort_into, classifier.classes, link=options.link)
            files = _unsorted(files, sorter)
            ending.callback(lambda: say(_counts(sorter)))
        if options.report:
            ending.callback(_write_report, options, rows, len(files))
            examples = _example_files(answerer)
        paths = [file.name for file in files]
        writer = ending.enter_context(RowWriter(options.format, paths, classifier.classes, top_k))
        meter = ending.enter_context(Meter(len(files), "image", quiet_at_first=True))
        chunks = embed_chunks(classifier.model, files, skip, not options.no_cache)
        for chunk, predictions in answerer.stream(ending.enter_context(closing(chunks)), request):
            queries = [files[position] for position in chunk.positions]
            if options.report:
                nearest = _nearest(answerer, chunk, examples)
                rows += map(page.Row, queries, predictions, nearest)
            writer.write(zip(chunk.names, predictions, strict=True))
            if sorter:
                for query, prediction in zip(queries, predictions, strict=True):
                    sorter.add(query, prediction.label)
            done += len(queries)
            meter.update(chunk.positions[-1] + 1)
    if not done:
        raise InputError("none of the queries could be read")


def warn_of_examples(classifier: Classifier) -> None:
    check = classifier.check()
    if worst := check.worst():
        warnings.warn(f"{worst} (`fsl-jax check` says more)", FewShotWarning, 1)
    if limit := check.limit():
        say(f"note: {text.printable(limit)}")


def _unsorted(files: list[ImageFile], sorter: Sorter) -> list[ImageFile]:
    """What an earlier call sorted into a sub-folder of the queries is not sorted again."""
    folders = {folder.resolve() for folder in sorter.folders.values()}
    kept = [file for file in files if Path(file.name).parent.resolve() not in folders]
    if not kept:
        raise InputError("all the queries lie in the labels' folders; choose another --sort-into")
    if len(kept) < len(files):
        message = f"{len(files) - len(kept)} queries are left out, being sorted already"
        warnings.warn(message, FewShotWarning, 1)
    return kept


def _example_files(answerer: Answerer) -> list[tuple[str, ImageFile]]:
    examples, locate = answerer.examples, find_file()
    pairs = zip(examples.labels, examples.paths, strict=True)
    return [(answerer.classes[label], locate(Path(path))) for label, path in pairs]


def _nearest(
    answerer: Answerer, chunk: Embedded, examples: list[tuple[str, ImageFile]]
) -> list[list[tuple[str, ImageFile]]]:
    return [[examples[n] for n in row] for row in answerer.nearest(chunk.features, NEAREST_SHOWN)]


def _write_report(options: argparse.Namespace, rows: list[page.Row], total: int) -> None:
    if rows:
        write_atomically(
            options.report, page.render(rows, options.model, total - len(rows)).encode()
        )


def _counts(sorter: Sorter) -> str:
    rows = [
        (text.NONE_OF_THESE if label is None else label, sorter.counts[label], folder)
        for label, folder in sorter.folders.items()
        if label is not None or sorter.counts[None]
    ]
    return text.table([("label", "images", "folder"), *rows])
