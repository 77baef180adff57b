"""Whether a stated rate holds: of known images lost, of false alarms, and of false accepts.

Each folder or zip in DIR is a photo set. A set's head has the settings that did best on the other
sets. A rate that the examples are too few for is refused, and has no figure.
"""

import dataclasses
import itertools
import json
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from experiments.photo_trials import PhotoSet, sets_in
from experiments.photos import chosen_without_each
from experiments.remembering import remembering
from fsl_jax import InputError, Inspector, load_model, open_dataset
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.evaluation.verification import pair_trials, score_claims
from fsl_jax.heads import Head
from fsl_jax.jobs.model_choice import FOR_INSPECTION, FOR_PHOTOS
from fsl_jax.models.similarity import Similarity
from fsl_jax.models.thresholds import MatchRule
from fsl_jax.reports.progress import say
from fsl_jax.reports.text import markdown, printable
from fsl_jax.settings import require_range

RATES, SHOTS = (0.05, 0.1, 0.2), (3, 5, 20)
LARGEST_SHARE = 0.75  # of a class's images that are examples, so that some are left to ask
PAIRED_CLASSES = 7  # the fewest that the lowest of the rates takes
WRITERS = (6, 9, 19)  # the usual number for validation, and the fewest for the lower rates
INSPECTED_SIDE = 56  # a quarter of the usual, so that thousands of inspectors can be made

Outcome = tuple[float, float, float]  # the stated rate, the real one, and what it buys
Trial = Callable[[np.random.Generator, int], Iterator[Outcome]]


def rejection(photos: PhotoSet, settings: Head) -> Trial:
    """Half of the classes are known. It buys the strangers that are rejected."""

    def trial(rng: np.random.Generator, shot: int) -> Iterator[Outcome]:
        classes = rng.permutation(len(photos.classes))[: len(photos.classes) // 2]
        rows = photos.draw(rng, shot, classes.tolist())
        classifier, asked = photos.classifier(rows, settings), photos.others(rows)
        known = np.isin(photos.labels[asked], classes)
        for rate in RATES:
            with suppress(InputError):
                rejected = photos.ask(classifier, asked, reject_unknown=rate).rejected
                yield rate, rejected[known].mean(), rejected[~known].mean()

    return trial


def false_accepts(photos: PhotoSet, settings: Head) -> Trial:
    """The pairs are of classes that the support set lacks. It buys the same pairs that pass."""
    way, features = len(photos.classes), photos.images.features

    def trial(rng: np.random.Generator, shot: int) -> Iterator[Outcome]:
        taught = rng.permutation(way)[: min(way - 2, max(PAIRED_CLASSES, way // 2))]
        examples = photos.examples(photos.draw(rng, shot, taught.tolist()))
        asked = np.flatnonzero(~np.isin(photos.labels, taught))
        first, second = np.triu_indices(len(asked), 1)
        same = photos.labels[asked[first]] == photos.labels[asked[second]]
        with suppress(InputError):
            similarity = Similarity.fitted_to(photos.model, *examples.for_pairs())
            points = similarity.points(features[asked])
            scores = similarity.scores(similarity.of_all(points, points)[first, second])
            for rate in reversed(RATES):  # a refusal holds for the lower rates too
                passed = scores >= similarity.threshold(rate)
                yield rate, passed[~same].mean(), passed[same].mean()

    return trial


def false_alarms(photos: PhotoSet, settings: Head) -> Trial:
    """One class is good. It buys the images of another that are flagged."""
    usual = remembering(load_model(FOR_INSPECTION))
    small = dataclasses.replace(usual.preprocessing, size=INSPECTED_SIDE)
    model = dataclasses.replace(usual, preprocessing=small)  # type: ignore[type-var]

    def trial(rng: np.random.Generator, shot: int) -> Iterator[Outcome]:
        good, other = rng.permutation(len(photos.classes))[:2]
        files = photos.images.sources[photos.draw(rng, len(photos.labels), [good])].tolist()
        odd = photos.images.sources[photos.draw(rng, 2, [other])].tolist()
        try:
            with warnings.catch_warnings(action="ignore"):  # of suspects, in one draw after another
                inspector = Inspector.from_examples(files[:shot], model)
        except InputError:  # a picture of open sea is refused as blank
            return
        limits = {rate: inspector.with_false_alarms(rate).threshold for rate in RATES}
        if limits := {rate: limit for rate, limit in limits.items() if limit is not None}:
            asked = inspector.inspect(files[shot : shot + 10] + odd)
            goods, odds = np.split([each.anomaly for each in asked], [-len(odd)])
            for rate, limit in limits.items():
                yield rate, (goods > limit).mean(), (odds > limit).mean()

    return trial


TRIALS = {"reject-unknown": rejection, "false-alarms": false_alarms, "false-accepts": false_accepts}


def rows_of(flag: str, sets: list[PhotoSet], chosen: list[Head], draws: int) -> Iterator[list[str]]:
    found = defaultdict[tuple[int, float], dict[str, list[list[float]]]](lambda: defaultdict(list))
    for photos, settings in zip(sets, chosen, strict=True):
        say(printable(f"--{flag} on {photos.name}"))
        trial = TRIALS[flag](photos, settings)
        most = int(LARGEST_SHARE * np.bincount(photos.labels).min())
        for shot, seed in itertools.product(SHOTS, range(draws)):
            for rate, *shares in trial(np.random.default_rng(seed), min(shot, most)):
                found[shot, rate][photos.name].append(shares)
    yield [f"`--{flag}`, %", "Stated", "Mean", "It buys", *(printable(p.name) for p in sets)]
    for (shot, rate), by_set in sorted(found.items()):
        means = {name: 100 * np.mean(shares, axis=0) for name, shares in by_set.items()}
        overall = [f"{each:.1f}" for each in np.mean(list(means.values()), axis=0)]
        cells = [f"{means[p.name][0]:.1f}" if p.name in means else "" for p in sets]
        yield [f"{shot} examples", f"{100 * rate:.0f}", *overall, *cells]


def verifier_rows(run_folder: Path, data: Path, draws: int) -> Iterator[list[str]]:
    """Some test writers set the threshold, as validation classes do, and the others try it."""
    model, dataset = load_model(run_folder), open_dataset(data, impostors="_forg")
    names = dataset.with_impostors(json.loads((run_folder / "splits.json").read_text())["test"])
    claims = score_claims(model, dataset.read(names, model.preprocessing), dataset.impostors or {})
    yield ["Forged pairs that pass, %", *(f"Stated {100 * rate:.0f}" for rate in RATES)]
    for count in (each for each in WRITERS if each < len(claims)):
        found = defaultdict(list)
        for seed in range(draws):
            order = [claims[n] for n in np.random.default_rng(seed).permutation(len(claims))]
            known, new = (pair_trials(each).skilled for each in (order[:count], order[count:]))
            cut = MatchRule.of_imitations(model.calibration, known, count).impostors
            for rate in RATES:
                if (threshold := cut.above(rate)) is not None:
                    found[rate].append(100 * np.mean(new >= threshold))
        yield [f"{count} writers", *(f"{np.mean(found[r]):.1f}" if found[r] else "" for r in RATES)]


def run() -> None:
    parser = Parser("python -m experiments.rates", __doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR")
    add("--unseen", type=Path, metavar="DIR", help="more sets, which get the shipped settings")
    add("--model", default=FOR_PHOTOS, help=f"({FOR_PHOTOS}); inspectors take {FOR_INSPECTION}")
    add("--flags", nargs="+", default=list(TRIALS), choices=TRIALS, help="the rates to try (all)")
    add("--draws", type=int, default=100, help="of examples, for each set (100)")
    add("--verifier", nargs=2, type=Path, metavar=("RUN", "DATA"), help="a run on signatures too")
    options = parser.parse_args()
    require_range("draws", options.draws, 1)
    runtime.configure()
    if options.verifier:
        run_folder, data = options.verifier
        print(markdown(list(verifier_rows(run_folder, data, options.draws))), end="\n\n")
    model = load_model(options.model)
    sets = [PhotoSet.read(path, model) for path in sets_in(options.folder)]
    chosen = chosen_without_each(sets) if "reject-unknown" in options.flags else []
    sets += (
        [PhotoSet.read(path, model) for path in sets_in(options.unseen)] if options.unseen else []
    )
    chosen += [photos.shipped for photos in sets[len(chosen) :]]
    for flag in options.flags:
        print(markdown(list(rows_of(flag, sets, chosen, options.draws))), end="\n\n", flush=True)


if __name__ == "__main__":
    raise SystemExit(guarded(run))
