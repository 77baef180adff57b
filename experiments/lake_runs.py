"""Error on Lake's 20 within-alphabet runs: 20-way 1-shot, with one query at a time."""

import json
import statistics

import numpy as np

from fsl_jax import Classifier, Encoder, InputError, load_model, open_dataset
from fsl_jax.cli import runtime
from fsl_jax.cli.main import Parser, guarded
from fsl_jax.data.builtin.lake_runs import Trial, read_runs
from fsl_jax.data.builtin.omniglot import background_split
from fsl_jax.data.images.reading import ImageFile, open_image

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

    def error(characters: np.ndarray, drawers: np.ndarray) -> float:
        examples, queries = (features[characters, side] for side in drawers.T)
        answers = model.score(examples[:, None], queries, queries_a_call=WAY).argmax(axis=1)
        return float(np.mean(answers != np.arange(WAY)))

    def two_drawers(count: int = 1) -> np.ndarray:
        return rng.random((count, DRAWERS)).argsort(axis=1)[:, :2]

    def within(groups: np.ndarray) -> list[float]:
        alphabets = [np.flatnonzero(images.groups == group) for group in np.unique(groups)]
        return [error(rng.choice(a, WAY, False), two_drawers(WAY)) for a in alphabets * draws]

    places = np.array([[[place(t.example), place(t.query)] for t in run] for run in runs])
    characters, drawers = places[:, :, 0, 0], places[..., 1]
    errors = {
        "all 20 evaluation alphabets": within(images.groups),
        "the runs' alphabets": within(images.groups[characters]),
        "the runs' characters": [error(c, two_drawers(WAY)) for c in [*characters] * draws],
        "one random drawer for each side": [error(c, two_drawers()) for c in [*characters] * draws],
        "the runs' drawers": list(map(error, characters, drawers)),
    }
    return {name: statistics.fmean(each) for name, each in errors.items()}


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
