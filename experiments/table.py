"""The Omniglot table of docs/results.md: accuracy in % on the test classes, with 95% intervals."""

from collections.abc import Iterator

from fsl_jax import InputError, Model, load_model, open_dataset
from fsl_jax.cli import runtime
from fsl_jax.cli.main import Parser, guarded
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


def rows_of(model: Model, dataset: Dataset, episodes: int) -> Iterator[list[object]]:
    images = dataset.read(dataset.splits["test"], model.preprocessing)
    published = PUBLISHED.get(about_model(model)["method"], [""] * len(TASKS))
    for task, figure in zip(TASKS, published, strict=True):
        say(f"  {task.way}-way {task.shot}-shot")
        results = (
            evaluate(model, images, task, episodes=episodes, transductive=transductive)
            for transductive in (False, True)
        )
        cells = [f"{100 * result.accuracy:.2f} ± {100 * result.ci95:.2f}" for result in results]
        yield [f"{task.way}-way {task.shot}-shot", *cells, figure]


def run() -> None:
    parser = Parser("python -m experiments.table", __doc__)
    parser.add_argument("--models", nargs="+", default=SHIPPED, help=f"({' '.join(SHIPPED)})")
    parser.add_argument("--episodes", type=int, default=1000, help="of each task (1000)")
    options = parser.parse_args()
    runtime.configure()
    dataset, models = open_dataset("omniglot"), {name: load_model(name) for name in options.models}
    for name, model in models.items():
        if unseen(dataset.splits["test"], model.seen_classes) != dataset.splits["test"]:
            raise InputError(f"{name} has seen some of the test classes")
    rows: list[list[object]] = [["Model", "Task", "Inductive", "Transductive", "Published"]]
    for name, model in models.items():
        say(printable(name))
        rows += [[printable(name), *row] for row in rows_of(model, dataset, options.episodes)]
    print(markdown(rows))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
