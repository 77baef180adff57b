"""Finding products from their catalogue pictures, and defects from good examples alone."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from experiments.inspection import AMONG, FEW, INTRUDERS, Matches
from fsl_jax import Classifier, InputError
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.data.sources.folders import folder_labels
from fsl_jax.data.sources.labels import ALL, by_class
from fsl_jax.data.sources.trees import read_tree
from fsl_jax.jobs.model_choice import FOR_INSPECTION
from fsl_jax.labelling import measure
from fsl_jax.reports.progress import say
from fsl_jax.reports.text import markdown, printable

RATES = ("good_flagged", "defects_found")


def percent(*values: Any) -> str:
    return "" if None in values or np.isnan(values).any() else f"{100 * np.mean(values):.1f}"


def catalogue_rows(place: Path, model: str) -> Iterator[list[str]]:
    folders = read_tree(place).folders
    if not {"examples", "shelves"} <= folders.keys():
        raise InputError(f"{place} needs the folders examples and shelves")
    examples, shelves = (by_class(folder_labels(folders[n], ALL)) for n in ("examples", "shelves"))
    yield [printable(place.stem), "Accuracy", "Stated confidence"]
    for head in ("auto", "parts", "model"):
        result = measure(Classifier.from_examples(examples, model, head=head), shelves)
        yield [f"`--head {head}`", percent(result["accuracy"]), percent(result["mean_confidence"])]


def inspection_rows(place: Path, model: str, fast: bool) -> tuple[list[str], list[list[str]]]:
    """A row for the good examples alone, and one for each number of defective ones among them."""
    matches, name = Matches.of(place, model, fast, 0 if fast else INTRUDERS), printable(place.stem)
    few, whole = matches.from_few(), matches.measured(range(matches.examples))
    figures = few["roc_auc"], few["pixel_roc_auc"], *(whole[key] for key in ("roc_auc", *RATES))
    counts = range(3) if matches.examples >= AMONG and not fast else ()
    spoilt = {count: matches.with_intruders(count) for count in counts}
    return [name + ", `--fast`" * fast, *map(percent, figures)], [
        [name, str(count), *(percent(found[key]) for key in (*RATES, "good_named"))]
        for count, found in spoilt.items()
    ]


def run() -> None:
    parser = Parser("python -m experiments.parts", __doc__)
    add = parser.add_argument
    add("--catalogue", nargs="+", type=Path, default=[], help="each with examples and shelves")
    add("--inspection", nargs="+", type=Path, default=[], help="each with examples, test and masks")
    add("--model", help="by default, the one that each command chooses")
    add("--fast", action="store_true", help="inspect with --fast too")
    options = parser.parse_args()
    if not (options.catalogue or options.inspection):
        parser.error("give --catalogue or --inspection")
    runtime.configure()
    for place in options.catalogue:
        print(
            markdown(list(catalogue_rows(place, options.model or "auto"))), end="\n\n", flush=True
        )
    rates = ["Good flagged at 0.05", "Defects found"]
    rows = [["%", f"AUROC, {FEW} examples", "By pixel", "AUROC, all examples", *rates]]
    spoilt = [["%", f"Defective among {AMONG}", *rates, "Draws that name a good example"]]
    for place, fast in itertools.product(options.inspection, [False, True][: 1 + options.fast]):
        say(printable(f"inspecting {place.stem}"))
        row, others = inspection_rows(place, options.model or FOR_INSPECTION, fast)
        rows, spoilt = [*rows, row], spoilt + others
    if options.inspection:
        print(markdown(rows), markdown(spoilt), sep="\n\n")


if __name__ == "__main__":
    raise SystemExit(guarded(run))
