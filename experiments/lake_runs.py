"""Error on Lake's 20 within-alphabet runs: 20-way 1-shot, with one query at a time."""

import json
import statistics

import numpy as np

from experiments.lake_archive import Trial, read_runs
from fsl_jax import Classifier, Encoder, InputError, load_model, open_dataset
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.data.builtin.omniglot import background_split
from fsl_jax.data.images.opening import ImageFile, open_image

WAY = DRAWERS = 20
PUBLISHED = "Bayesian Program Learning 3.3%, people 4.5%, Koch's Siamese network 8.0%"


def error_of(model: Encoder, trials: list[Trial]) -> float:
    classifier = Classifier.from_examples({t.example.name: t.example for t in trials}, model)
    answers = classifier.predict([trial.query for trial in trials])
    return statistics.fmean(a.label != t.example.name for a, t in zip(answers, trials, strict=True))


def errors_by_protocol(
    model: Encoder, runs: list[list[Trial]], draws: int = 100
) -> dict[str, float]:
    """From random upright episodes within an alphabet to the runs, one difference at a time."""
    dataset, rng = open_dataset("omniglot-background"), np.random.default_rng(0)
    images = dataset.read(dataset.splits["test"], model.preprocessing)
    features = model.embed(images.images)
    features = features.reshape(-1, DRAWERS, *features.shape[1:])
    rows = {image.tobytes(): row for row, image in enumerate(images.images)}

    def place(file: ImageFile) -> tuple[int, int]:
        """Its character and its drawer."""
        return divmod(rows[model.preprocessing.apply(open_image(file)).tobytes()], DRAWERS)

    def with_any_drawers(characters: np.ndarray) -> float:
        drawers = rng.random((WAY, DRAWERS)).argsort(axis=1)[:, :2]
        examples, queries = (features[characters, side] for side in drawers.T)
        answers = model.score(examples[:, None], queries, queries_a_call=WAY).argmax(axis=1)
        return float(np.mean(answers != np.arange(WAY)))

    def within(groups: np.ndarray) -> list[float]:
        alphabets = [np.flatnonzero(images.groups == group) for group in np.unique(groups)]
        return [with_any_drawers(rng.choice(each, WAY, False)) for each in alphabets * draws]

    def by_drawers(characters: np.ndarray) -> np.ndarray:
        """A row for the drawer of the examples, and a column for that of the queries."""
        drawn = features[characters].swapaxes(0, 1)
        queries = drawn.reshape(-1, *drawn.shape[2:])
        scores = [model.score(d[:, None], queries, queries_a_call=len(queries)) for d in drawn]
        wrong = np.argmax(scores, axis=2).reshape(DRAWERS, DRAWERS, WAY) != np.arange(WAY)
        return np.where(np.eye(DRAWERS), np.nan, wrong.mean(axis=2))

    places = np.array([[[place(t.example), place(t.query)] for t in run] for run in runs])
    characters, (first, second) = places[:, :, 0, 0], places[:, 0, :, 1].T
    table, run = np.array(list(map(by_drawers, characters))), np.arange(len(runs))
    of_drawers = (np.nanmean(table, axis=1) + np.nanmean(table, axis=2)) / 2
    errors = {
        "all 20 evaluation alphabets": within(images.groups),
        "the runs' alphabets": within(images.groups[characters]),
        "the runs' characters": of_drawers,
        "each run's hardest drawer on one side": of_drawers.max(axis=1),
        "one of the run's own drawers on one side": of_drawers[run, [first, second]],
        "the two drawers of the alphabet's other run": table[
            run ^ 1, [first, second], [second, first]
        ],
        "the run's own two drawers": table[run, first, second],
    }
    return {name: float(np.mean(each)) for name, each in errors.items()}


def run() -> None:
    parser = Parser("python -m experiments.lake_runs", __doc__)
    parser.add_argument("--model", default="omniglot-background", help="(omniglot-background)")
    parser.add_argument(
        "--within-alphabets", action="store_true", help="add harder protocols, step by step"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    options = parser.parse_args()
    runtime.configure()
    model = load_model(options.model)
    if seen := [name for name in model.seen_classes if background_split(name) == "test"]:
        raise InputError(
            f"{options.model} has seen evaluation alphabets (such as {seen[0]}), which these runs "
            "are drawn from; use a model trained with --data omniglot-background"
        )
    runs = read_runs()
    errors = [error_of(model, trials) for trials in runs]
    error, ci95 = statistics.fmean(errors), 1.96 * statistics.stdev(errors) / len(errors) ** 0.5
    result = {"model": options.model, "error": error, "ci95": ci95, "runs": errors}
    if options.within_alphabets:
        result["protocols"] = errors_by_protocol(model, runs)
        result["within_alphabets"] = next(iter(result["protocols"].values()))
    if options.json:
        print(json.dumps(result))
    else:
        print("error of each run:", *(f"{each:.0%}" for each in errors))
        print(f"mean error {error:.2%} ± {100 * ci95:.1f} (inductive; published: {PUBLISHED})")
        for name, each in result.get("protocols", {}).items():
            print(f"{each:.2%} with {name}")


if __name__ == "__main__":
    raise SystemExit(guarded(run))
