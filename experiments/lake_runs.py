"""Error on Lake's 20 within-alphabet runs: 20-way 1-shot, with one query at a time."""

import dataclasses
import json
import statistics

import numpy as np

from fsl_jax import Classifier, Encoder, InputError, load_model, open_dataset
from fsl_jax.cli import runtime
from fsl_jax.cli.main import Parser, guarded
from fsl_jax.data.builtin.lake_runs import Trial, read_runs
from fsl_jax.data.builtin.omniglot import background_split
from fsl_jax.episodes import EpisodeShape
from fsl_jax.evaluation import evaluate

PUBLISHED = "Bayesian Program Learning 3.3%, people 4.5%, Koch's Siamese network 8.0%"


def error_of(model: Encoder, trials: list[Trial]) -> float:
    classifier = Classifier.from_examples({t.example.name: t.example for t in trials}, model)
    answers = classifier.predict([trial.query for trial in trials])
    return statistics.fmean(a.label != t.example.name for a, t in zip(answers, trials, strict=True))


def error_within_alphabets(model: Encoder, episodes: int = 100) -> float:
    """On random upright episodes of each evaluation alphabet, with any drawers."""
    dataset = open_dataset("omniglot-background")
    images = dataset.read(dataset.splits["test"], model.preprocessing)
    images, names = dataclasses.replace(images, orientations=1), np.array(images.names)
    alphabets = (images.select(names[images.groups == g].tolist()) for g in set(images.groups))
    return 1 - statistics.fmean(
        evaluate(model, alphabet, EpisodeShape(20, 1, 1), episodes=episodes).accuracy
        for alphabet in alphabets
    )


def run() -> None:
    parser = Parser("python -m experiments.lake_runs", __doc__)
    parser.add_argument("--model", default="omniglot-background", help="(omniglot-background)")
    parser.add_argument(
        "--within-alphabets", action="store_true", help="add 100 random episodes an alphabet"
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
    errors = [error_of(model, trials) for trials in read_runs()]
    error, ci95 = statistics.fmean(errors), 1.96 * statistics.stdev(errors) / len(errors) ** 0.5
    result = {"model": options.model, "error": error, "ci95": ci95, "runs": errors}
    if options.within_alphabets:
        result["within_alphabets"] = error_within_alphabets(model)
    if options.json:
        print(json.dumps(result))
    else:
        print("error of each run:", *(f"{each:.0%}" for each in errors))
        print(f"mean error {error:.2%} ± {100 * ci95:.1f} (inductive; published: {PUBLISHED})")
        if options.within_alphabets:
            print(f"on random episodes within these alphabets {result['within_alphabets']:.2%}")


if __name__ == "__main__":
    raise SystemExit(guarded(run))
