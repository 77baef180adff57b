"""Accuracy, honesty and rejection on a folder of photo sets, each a folder or zip of classes.

All classes of a set at once, with random examples and every other image as a query. A set's
figures use the settings that did best on the other sets.
"""

import dataclasses
import functools
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from experiments import photo_trials as trials
from experiments.photo_trials import LOGISTIC, MEANS, Answers, PhotoSet
from fsl_jax import load_model
from fsl_jax.calibration import calibration_error, roc_auc
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.heads import Auto, Head
from fsl_jax.heads.averaged import Averaged
from fsl_jax.jobs.model_choice import FOR_PHOTOS
from fsl_jax.models.head_choice import AUTO
from fsl_jax.reports.progress import say
from fsl_jax.reports.text import markdown, printable
from fsl_jax.settings import require_range
from fsl_jax.system.outputs import PLOT, require_free

HEADS, SHOTS = (AUTO, MEANS, LOGISTIC), (1, 2, 5)
SHARPNESSES, INNER_SHARES, TEMPERATURES = (0.1, 0.25), (0.2, 0.35, 0.5), (8, 11, 15, 20)
GRID = [Auto(*each) for each in itertools.product(SHARPNESSES, INNER_SHARES, TEMPERATURES)]
NAME_WEIGHTS = (0.1, 0.2, 0.4, 0.8)
CHOOSING_DRAWS = 3

Figure = tuple[str, str, float]  # its name, the head, the value


def summary_of(settings: Head) -> str:
    if isinstance(settings, Averaged):
        return "; ".join(map(summary_of, settings.heads))
    chosen = ("sharpness", "inner_share", "temperature", "name_weights")
    return ", ".join(f"{name} {getattr(settings, name)}" for name in chosen)


def chosen_without_each(sets: Sequence[PhotoSet]) -> list[Head]:
    """Each member of an ensemble gets the settings that it would get alone."""
    shipped = sets[0].shipped
    if len(sets) == 1:
        return [shipped]
    if not isinstance(shipped, Averaged):
        return [*_chosen_for_one_encoder(sets)]
    by_member = zip(*(photos.by_member(shipped) for photos in sets), strict=True)
    by_set = zip(*map(_chosen_for_one_encoder, by_member), strict=True)
    return [dataclasses.replace(shipped, heads=heads) for heads in by_set]


def _chosen_for_one_encoder(sets: Sequence[PhotoSet]) -> list[Auto]:
    def merits(photos: PhotoSet, options: Sequence[Auto], use_names: bool) -> list[float]:
        rng = np.random.default_rng(1)
        draws = [photos.draw(rng, shot) for shot in SHOTS * CHOOSING_DRAWS]
        return [sum(trials.likelihood(photos, r, s, use_names) for r in draws) for s in options]

    table = np.array([merits(photos, GRID, False) for photos in sets])
    harms = np.array([_harms(photos) for photos in sets])

    def best(counted: np.ndarray) -> Auto:
        """Of those that fall least short of class means at one shot, the likeliest."""
        return GRID[np.lexsort((-table[counted].sum(axis=0), harms[counted].sum(axis=0)))[0]]

    say(f"best on all the sets: {summary_of(best(np.ones(len(sets), bool)))}")
    chosen = [best(np.arange(len(sets)) != number) for number in range(len(sets))]
    for number, settings in enumerate(chosen if sets[0].names is not None else ()):
        options = [dataclasses.replace(settings, name_weights=(w, 0.0)) for w in NAME_WEIGHTS]
        others = [merits(photos, options, True) for photos in sets if photos is not sets[number]]
        chosen[number] = options[np.sum(others, axis=0).argmax()]
    return chosen


def _harms(photos: PhotoSet) -> list[float]:
    @functools.cache
    def accuracy(head: str, *fields: float) -> float:
        settings = Auto(*fields)  # type: ignore[arg-type]
        return answers_of(photos, settings, head, 1, 10 * CHOOSING_DRAWS, seed=1).right.mean()

    # The temperature changes no label.
    return [max(0, accuracy(MEANS) - accuracy(AUTO, s.sharpness, s.inner_share)) for s in GRID]


def answers_of(
    photos: PhotoSet, settings: Head, head: str, shot: int, draws: int, seed: int = 0
) -> Answers:
    rng = np.random.default_rng(seed)
    supports = [photos.draw(rng, shot) for _ in range(draws)]
    found = [photos.answers(head, rows, settings) for rows in supports]
    return Answers(*map(np.concatenate, zip(*found, strict=True)))


def pooled_figures(photos: PhotoSet, settings: Head, draws: int) -> Iterator[Figure]:
    for shot, head in itertools.product(SHOTS, HEADS):
        right, confidence, *_ = answers_of(photos, settings, head, shot, draws)
        yield f"Accuracy, {shot}-shot", head, right.mean()
        yield f"Calibration error, {shot}-shot", head, calibration_error(confidence, right)
        if shot == 5 and not right.all():
            yield "AUROC of confidence, 5-shot", head, roc_auc(confidence, right)


def drawn_figures(photos: PhotoSet, settings: Head, seed: int) -> Iterator[Figure]:
    rng = np.random.default_rng(seed)
    rows = photos.draw(rng, 1)
    classifier, uneven = photos.classifier(rows, settings), trials.uneven_pool(photos, rng, rows)
    for name, pool, together in [
        ("Transductive, 1-shot", photos.others(rows), True),
        ("Classes 10 to 1, inductive", uneven, False),
        ("Classes 10 to 1, transductive", uneven, True),
    ]:
        yield name, AUTO, photos.ask(classifier, pool, transductive=together).right.mean()
    for shot in (1, 5) if photos.names is not None else ():
        rows = photos.draw(rng, shot)
        named = photos.ask(photos.classifier(rows, settings, use_names=True), photos.others(rows))
        yield f"With names, {shot}-shot", AUTO, named.right.mean()
    for head in HEADS:
        area = trials.strangers(photos, np.random.default_rng(seed), settings, head)
        yield "Strangers: AUROC", head, area
    for head in (AUTO, MEANS):
        yield (
            "Pairs of other classes",
            head,
            trials.pairs(photos, np.random.default_rng(seed), head),
        )
    rows = rng.permutation(len(photos.labels))[: 8 * len(photos.classes)]
    yield (
        "Pool right, 8 random labels a class",
        MEANS,
        trials.pool_right(photos, rows, settings, MEANS),
    )


def figures_of(photos: PhotoSet, settings: Head, draws: int) -> Iterator[Figure]:
    yield from pooled_figures(photos, settings, draws)
    for seed in range(draws):
        yield from drawn_figures(photos, settings, seed)
    for rounds, way in [(1, "at once"), (4, "in 4 rounds")]:
        rows = trials.suggested(photos, settings, rounds)
        yield (
            f"Pool right, 4 suggested {way}",
            AUTO,
            trials.pool_right(photos, rows, settings, AUTO),
        )


def draw_reliability(
    sets: Sequence[PhotoSet], chosen: Sequence[Head], draws: int, path: Path
) -> None:
    from fsl_jax.reports import plots

    curves = {}
    for head, shot in [(AUTO, 1), (AUTO, 5), (MEANS, 5)]:
        found = [answers_of(p, s, head, shot, draws)[:2] for p, s in zip(sets, chosen, strict=True)]
        name = "confidence" if head == AUTO else "score of --head model"
        curves[f"{name}, {shot}-shot"] = tuple(map(np.concatenate, zip(*found, strict=True)))
    plots.save_figure(
        plots.reliability(curves), path, f"{len(sets)} photo sets, each left out in turn"
    )


def tables(results: dict[str, dict[str, dict[str, float]]], sets: Sequence[str]) -> str:
    def percent(values: Sequence[float]) -> str:
        return f"{100 * np.mean(values):.1f}" if len(values) else ""

    summary = [["%, mean of the sets", *HEADS]]
    for name, by_head in results.items():
        summary.append([name, *(percent(list(by_head.get(h, {}).values())) for h in HEADS)])
    by_set = [["%", *map(printable, sets)]]
    for name, by_head in results.items():
        for head in (AUTO, MEANS) if name.startswith("Accuracy") else {AUTO} & by_head.keys():
            cells = [percent([by_head[head][s]] if s in by_head[head] else []) for s in sets]
            by_set.append([name if head == AUTO else f"… by {head}", *cells])
    return f"{markdown(summary)}\n\n{markdown(by_set)}"


def run() -> None:
    parser = Parser("python -m experiments.photos", __doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR")
    add("--models", nargs="+", default=[FOR_PHOTOS], help="as --model takes them")
    add("--draws", type=int, default=20, help="of examples, for each set (20)")
    add("--shipped", action="store_true", help="use the shipped settings, as for sets of your own")
    add("--fast", action="store_true", help="as in the commands")
    add("--plot", type=Path, metavar="FILE.png", help="the first model's reliability diagram")
    add("--json", action="store_true", help="print the figures as JSON")
    options = parser.parse_args()
    require_free(options.plot, PLOT)
    require_range("draws", options.draws, 1)
    paths = trials.sets_in(options.folder)
    runtime.configure()

    everything = {}
    for name in options.models:
        say(f"embedding with {name}")
        model = load_model(name, fast=options.fast)
        sets = [PhotoSet.read(path, model) for path in paths]
        chosen = [sets[0].shipped] * len(sets) if options.shipped else chosen_without_each(sets)
        results: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
        for photos, settings in zip(sets, chosen, strict=True):
            say(printable(f"{photos.name}: {summary_of(settings)}"))
            values = defaultdict(list)
            for figure, head, value in figures_of(photos, settings, options.draws):
                values[figure, head].append(value)
            for (figure, head), each in values.items():
                if not np.isnan(each).any():
                    results[figure][head][photos.name] = float(np.mean(each))
        everything[name] = results
        if not options.json:
            print(f"{name}\n\n{tables(results, [photos.name for photos in sets])}\n", flush=True)
        if options.plot and len(everything) == 1:
            draw_reliability(sets, chosen, options.draws, options.plot)
    if options.json:
        print(json.dumps(everything, indent=2))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
