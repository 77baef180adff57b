"""Verification on unseen classes: on pairs, and against several references."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fsl_jax.calibration import Calibration, balanced, fit_calibration
from fsl_jax.data.image_set import ImageSet, in_parts, take
from fsl_jax.evaluation.error_rates import Trials, figures_of
from fsl_jax.features import Features
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.similarity import Similarity, against_references
from fsl_jax.models.thresholds import ENOUGH_REFERENCES, MatchRule, Thresholds

MOST_CLASSES, MOST_OWN, MOST_SKILLED = 100, 12, 24
RANDOM_PAIRS = 6000
DRAWS_OF_REFERENCES = 10

ByClass = list[tuple[int, list[np.ndarray]]]  # a class's number, and its scores of each kind


class Claim(NamedTuple):
    """The likeness of one class's images, a column each: to themselves, and to its impostors."""

    own: np.ndarray
    skilled: np.ndarray
    random: np.ndarray


def score_claims(
    model: Encoder, images: ImageSet, impostors: Mapping[str, str], seed: int = 0
) -> list[Claim]:
    """`impostors` names the class among `images` that imitates a class, where there is one."""
    drawn = _drawn(images, impostors, np.random.default_rng(seed))
    used = np.unique(np.concatenate([rows for claim in drawn for rows in claim]))
    vectors = np.concatenate([model.embed(take(images, rows)) for rows in in_parts(images, used)])
    grids = [np.broadcast_arrays(np.concatenate(c)[:, None], c.own[None]) for c in drawn]
    pairs = np.concatenate([np.stack(grid, axis=2).reshape(-1, 2) for grid in grids])
    similarity = Similarity.of(model)
    scores = similarity.of_pairs(similarity.points(Features(vectors)), np.searchsorted(used, pairs))
    blocks = np.split(scores, np.cumsum([grid[0].size for grid in grids])[:-1])
    return [
        Claim(*np.split(block.reshape(-1, len(own)), [len(own), len(own) + len(skilled)]))
        for block, (own, skilled, _) in zip(blocks, drawn, strict=True)
    ]


def pair_trials(claims: list[Claim]) -> Trials:
    return _joined(_of_pairs(claims))


def _of_pairs(claims: list[Claim]) -> ByClass:
    return [
        (number, [own[np.triu_indices(len(own), 1)], *others])
        for number, (own, *others) in enumerate(claims)
    ]


def _of_references(claims: list[Claim], references: int, usual: float) -> ByClass:
    """Nothing if no class has more images than that."""
    rng, found = np.random.default_rng(0), []
    able = [(number, claim) for number, claim in enumerate(claims) if len(claim.own) > references]
    for number, (own, *others) in able * DRAWS_OF_REFERENCES:
        chosen, asked = np.split(rng.permutation(len(own)), [references])
        among = own[np.ix_(chosen, chosen)]
        scores = [against_references(q[:, chosen], among, usual) for q in (own[asked], *others)]
        found.append((number, scores))
    return found


def fit_thresholds(
    claims: list[Claim], calibrate: Callable[[np.ndarray, np.ndarray], Calibration]
) -> Thresholds:
    pairs = pair_trials(claims)
    usual = float(np.concatenate([np.diag(c.own) for c in claims]).mean() - pairs.genuine.mean())

    def rule(by_class: ByClass, fit: Callable[[np.ndarray, np.ndarray], Calibration]) -> MatchRule:
        trials = _joined(by_class)
        calibration = fit(*balanced(trials.genuine, trials.hardest))
        if imitated := {number for number, (_, skilled, _) in by_class if skilled.size}:
            return MatchRule.of_imitations(calibration, trials.skilled, len(imitated))
        return MatchRule.across_classes(calibration, trials.random, len(claims))

    found = [rule(_of_pairs(claims), calibrate)]
    for count in range(2, ENOUGH_REFERENCES + 1):
        if by_class := _of_references(claims, count, usual):
            found.append(rule(by_class, fit_calibration))
    return Thresholds(tuple(found), usual)


def verification_figures(
    model: Encoder, claims: list[Claim], false_accepts: float | None = None
) -> dict[str, Any]:
    """At the model's own thresholds. A pretrained backbone has none."""
    similarity = Similarity.of(model)

    def figures(by_class: ByClass, references: int) -> dict[str, Any]:
        threshold = similarity.threshold(false_accepts, references)
        chance = partial(similarity.scores, references=references)
        claimed = _joined([(n, [np.full(s.size, n) for s in kinds]) for n, kinds in by_class])
        identities = Trials(*(np.stack([each, each], axis=1) for each in claimed))
        return figures_of(_joined(by_class), identities, chance, threshold)

    result, thresholds = figures(_of_pairs(claims), 1), similarity.thresholds
    passed, wrongly = result["true_accepts"], next(iter(result["impostors"].values()))
    result["accuracy"] = None if passed is None else (passed + 1 - wrongly["false_accepts"]) / 2
    if not (thresholds and (rule := thresholds.rule_for(ENOUGH_REFERENCES))):
        return result
    trials = _of_references(claims, ENOUGH_REFERENCES, thresholds.usual_distance or 0)
    if trials and rule.impostors.above(false_accepts or 1) is not None:
        result["references"] = {"count": ENOUGH_REFERENCES} | figures(trials, ENOUGH_REFERENCES)
    return result


def _drawn(images: ImageSet, impostors: Mapping[str, str], rng: np.random.Generator) -> list[Claim]:
    """With rows of `images` in place of scores."""
    rows = np.split(np.arange(len(images.images)), images.counts.cumsum()[:-1])
    by_name, imitations = dict(zip(images.names, rows, strict=True)), set(impostors.values())
    names = [name for name in images.names if name not in imitations]
    names = [names[n] for n in rng.permutation(len(names))[:MOST_CLASSES]]
    own = [rng.permutation(by_name[name])[:MOST_OWN] for name in names]
    strangers = -(-RANDOM_PAIRS // sum(map(len, own)))
    return [
        Claim(
            own[number],
            rng.permutation(by_name.get(impostors.get(name, ""), rows[0][:0]))[:MOST_SKILLED],
            rng.permutation(np.concatenate(own[:number] + own[number + 1 :]))[:strangers],
        )
        for number, name in enumerate(names)
    ]


def _joined(by_class: ByClass) -> Trials:
    by_kind = zip(*(kinds for _, kinds in by_class), strict=True)
    return Trials(*(np.concatenate([each.ravel() for each in kind]) for kind in by_kind))
