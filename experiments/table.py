"""The Omniglot or the CIFAR-FS table of docs/results.md: accuracy in % on the test classes."""

import argparse
import dataclasses
from collections.abc import Iterator
from functools import partial

from experiments import cifar_table
from experiments.remembering import remembering
from fsl_jax import Encoder, InputError, Model, load_model, open_dataset
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.data.dataset import Dataset, unseen
from fsl_jax.episodes import EpisodeShape
from fsl_jax.evaluation import evaluate
from fsl_jax.evaluation.results import about_model
from fsl_jax.reports.progress import say
from fsl_jax.reports.text import markdown, printable

SHIPPED = ["omniglot", "omniglot-siamese", "omniglot-triplet"]
TASKS = [EpisodeShape(way, shot, query=5) for way in (5, 20) for shot in (1, 5)]
# Relation's are transductive. Siamese's are Vinyals et al.'s rerun. Triplet has none.
PUBLISHED = {
    "relation": (99.6, 99.8, 97.6, 99.1),
    "siamese": (96.7, 98.4, 88.0, 96.5),
    "matching": (98.1, 98.9, 93.8, 98.5),
    "prototypical": (98.8, 99.7, 96.0, 98.9),
}


def rows_of(model: Encoder, dataset: Dataset, episodes: int) -> Iterator[list[object]]:
    images = dataset.read(dataset.splits["test"], model.preprocessing)
    published = PUBLISHED.get(about_model(model)["method"], [""] * len(TASKS))
    for task, figure in zip(TASKS, published, strict=True):
        say(f"  {task.way}-way {task.shot}-shot")
        measure = partial(evaluate, model, images, task, episodes=episodes)
        # The transductive protocol would ignore them.
        has_views = isinstance(model, Model) and model.method.views > 1
        transductive = "" if has_views else cifar_table.cell(measure(transductive=True))
        yield [
            f"{task.way}-way {task.shot}-shot",
            cifar_table.cell(measure()),
            transductive,
            figure,
        ]


def opened(name: str, options: argparse.Namespace) -> Encoder:
    """Views need no training, and accuracy needs no new calibration."""
    model = load_model(name)
    views = {view: getattr(options, view) for view in ("turned_views", "mirrored_views")}
    given = {view: value for view, value in views.items() if value is not None}
    if isinstance(model, Model):
        model = dataclasses.replace(model, method=model.method.clone(**given))
    elif given:
        raise InputError(f"views are a setting of trained models, and {name} is a backbone")
    return remembering(model)


def run() -> None:
    parser = Parser("python -m experiments.table", __doc__)
    parser.add_argument("--models", nargs="+", default=SHIPPED, help=f"({' '.join(SHIPPED)})")
    parser.add_argument(
        "--data", default="omniglot", help="omniglot, or with --models, cifar-fs or a copy of it"
    )
    parser.add_argument("--episodes", type=int, default=1000, help="of each task (1000)")
    parser.add_argument(
        "--turned-views", type=int, metavar="N", help="in place of each model's own"
    )
    parser.add_argument("--mirrored-views", action=argparse.BooleanOptionalAction, help="likewise")
    options = parser.parse_args()
    if options.data != "omniglot" and options.models == SHIPPED:
        parser.error("the shipped models know drawings; name your runs with --models")
    runtime.configure()
    dataset = open_dataset(options.data)
    models = {name: opened(name, options) for name in options.models}
    if not {"val", "test"} <= dataset.splits.keys():
        raise InputError(f"{options.data} needs validation and test classes of its own")
    for name, model in models.items():
        if unseen(dataset.splits["test"], model.seen_classes) != dataset.splits["test"]:
            raise InputError(f"{name} has seen some of the test classes")
    if options.data != "omniglot":
        return print(cifar_table.tables(models, dataset, options.episodes))
    rows: list[list[object]] = [["Model", "Task", "Inductive", "Transductive", "Published"]]
    for name, model in models.items():
        say(printable(name))
        rows += [[printable(name), *row] for row in rows_of(model, dataset, options.episodes)]
    print(markdown(rows))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
