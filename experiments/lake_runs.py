"""Error on Lake's 20 within-alphabet runs: 20-way 1-shot, with one query at a time."""

import json
import statistics

from fsl_jax import Classifier, InputError, Model, load_model
from fsl_jax.cli import runtime
from fsl_jax.cli.main import Parser, guarded
from fsl_jax.data.lake_runs import Trial, read_runs
from fsl_jax.data.omniglot import background_split

PUBLISHED = "Bayesian Program Learning 3.3%, people 4.5%, Koch's Siamese network 8.0%"


def error_of(model: Model, trials: list[Trial]) -> float:
    classifier = Classifier.from_examples({t.example.name: t.example for t in trials}, model)
    answers = classifier.predict([trial.query for trial in trials])
    return statistics.fmean(a.label != t.example.name for a, t in zip(answers, trials, strict=True))


def run() -> None:
    parser = Parser("python -m experiments.lake_runs", __doc__)
    parser.add_argument("--model", default="omniglot-background", help="(omniglot-background)")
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
    if options.json:
        print(json.dumps({"model": options.model, "error": error, "ci95": ci95, "runs": errors}))
    else:
        print("error of each run:", *(f"{each:.0%}" for each in errors))
        print(f"mean error {error:.2%} ± {100 * ci95:.1f} (inductive; published: {PUBLISHED})")


if __name__ == "__main__":
    raise SystemExit(guarded(run))
