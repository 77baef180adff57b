"""Finding products from their catalogue pictures, and defects from good examples alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from experiments.remembering import remembering
from fsl_jax import Classifier, InputError, Inspector, load_model
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.data.sources.folders import folder_labels
from fsl_jax.data.sources.inspection_sets import read_inspection_set
from fsl_jax.data.sources.labels import ALL, by_class
from fsl_jax.data.sources.trees import read_tree
from fsl_jax.jobs.model_choice import FOR_INSPECTION
from fsl_jax.labelling import measure, measure_inspector
from fsl_jax.reports.progress import say
from fsl_jax.reports.text import markdown, printable

FEW = 4  # good examples


def percent(*values: Any) -> str:
    return "" if None in values else f"{100 * np.mean(values):.1f}"


def catalogue_rows(place: Path, model: str) -> Iterator[list[str]]:
    folders = read_tree(place).folders
    if not {"examples", "shelves"} <= folders.keys():
        raise InputError(f"{place} needs the folders examples and shelves")
    examples, shelves = (by_class(folder_labels(folders[n], ALL)) for n in ("examples", "shelves"))
    yield [printable(place.stem), "Accuracy", "Stated confidence"]
    for head in ("auto", "parts", "model"):
        result = measure(Classifier.from_examples(examples, model, head=head), shelves)
        yield [f"`--head {head}`", percent(result["accuracy"]), percent(result["mean_confidence"])]


def inspection_row(place: Path, name: str) -> list[str]:
    """The few examples are each group of four in turn."""
    if not ((found := read_inspection_set(place)) and len(good := found.examples) >= FEW):
        raise InputError(f"{place} needs {FEW} or more in examples, and test/good")
    model = remembering(load_model(name))
    groups = [good[start : start + FEW] for start in range(0, len(good) - FEW + 1, FEW)]
    *few, whole = (
        measure_inspector(Inspector.from_examples(each, model), place) for each in [*groups, good]
    )
    means = [percent(*(each[key] for each in few)) for key in ("roc_auc", "pixel_roc_auc")]
    wholes = [percent(whole[key]) for key in ("roc_auc", "good_flagged", "defects_found")]
    return [printable(place.stem), *means, str(len(good)), *wholes]


def run() -> None:
    parser = Parser("python -m experiments.parts", __doc__)
    add = parser.add_argument
    add("--catalogue", nargs="+", type=Path, default=[], help="each with examples and shelves")
    add("--inspection", nargs="+", type=Path, default=[], help="each with examples, test and masks")
    add("--model", help="by default, the one that each command chooses")
    options = parser.parse_args()
    if not (options.catalogue or options.inspection):
        parser.error("give --catalogue or --inspection")
    runtime.configure()
    for place in options.catalogue:
        print(
            markdown(list(catalogue_rows(place, options.model or "auto"))), end="\n\n", flush=True
        )
    rows = [["%", f"AUROC, {FEW} examples", "By pixel", "All examples", "AUROC"]]
    rows[0] += ["Good flagged at 0.05", "Defects found"]
    for place in options.inspection:
        say(printable(f"inspecting {place.stem}"))
        rows.append(inspection_row(place, options.model or FOR_INSPECTION))
    if options.inspection:
        print(markdown(rows))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
