"""The fit and its answers, from distances alone."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fsl_jax.calibration import fit_temperature, softmax
from fsl_jax.heads.auto.distances import part_gains, with_cautious_view

PENALTIES = (0.02, 0.2)
HEAD_START = 2.0  # of the first view, and of the first penalty, in log odds
TRUST = 0.5  # in the leave-one-out evidence, whose terms are not independent
MOST_KEPT, LEAST_WEIGHT = 4, 0.02
SIZE_BIAS = 0.4  # what a class's score lacks with one example, against one with very many
LONE_NAME_WEIGHT = 0.6  # the least that names weigh, when a class has nothing else


@dataclass(frozen=True)
class Settings:
    """What cannot be learned from a user's examples. `experiments.photos` chooses each.

    Attributes:
        sharpness: γ of the kernel exp(−γ·d²), on features of variance 1.
        inner_share: The weight of a backbone's inner layers, until examples can be left out.
        temperature: Likewise, the factor from scores to logits.
        name_weights: The candidates for how far class names are believed.
    """

    sharpness: float = 0.1
    inner_share: float = 0.35
    temperature: float = 15.0
    name_weights: tuple[float, ...] = (0.4, 0.0)


class Verdict(NamedTuple):
    """Both are (queries, way). The softmax of `logits` is the confidence in each class.
    `closeness` falls far from all examples, so it can tell a stranger."""

    logits: Any
    closeness: Any


class Candidate(NamedTuple):
    metric: np.ndarray  # the factor on each part's squared distance
    whitener: np.ndarray  # L⁻¹, where L·Lᵀ is the kernel plus the penalty
    solution: np.ndarray
    penalty: float
    name_weight: float
    held_out: np.ndarray
    held_out_doubt: np.ndarray


class Fit(NamedTuple):
    """`testable` marks the examples whose class has another, for which `held_out` means much."""

    candidates: list[Candidate]
    weights: list[float]
    sharpness: float
    temperature: float
    size_bias: np.ndarray
    held_out: Verdict
    testable: np.ndarray

    @property
    def metric(self) -> np.ndarray:
        return np.dot(self.weights, [candidate.metric for candidate in self.candidates])


def fit(
    distances: np.ndarray,
    labels: np.ndarray,
    way: int,
    named: np.ndarray | None = None,
    settings: Settings = Settings(),
) -> Fit:
    """`distances` are among the examples. `named` has each one's chances by the names alone."""
    counts, targets = np.bincount(labels, minlength=way), np.eye(way)[labels]
    testable = counts[labels] > 1
    can_choose = testable.any() and way > 1
    # A class with more examples draws more answers, which says nothing about the queries.
    size_bias = SIZE_BIAS * (max(1, np.median(counts)) ** -0.5 - np.maximum(counts, 1) ** -0.5)
    name_weights = (0.0,) if named is None else settings.name_weights
    if not counts.all():  # a class with no image has only its name
        name_weights = (max(LONE_NAME_WEIGHT, name_weights[0]),)
    metrics = with_cautious_view(len(distances), settings.inner_share) * part_gains(distances)[None]
    options = (len(metrics), len(PENALTIES), len(name_weights)) if can_choose else (1, 1, 1)

    best: list[tuple[float, Candidate]] = []
    for view, strength in np.ndindex(options[:2]):
        kernel = np.exp(-settings.sharpness * np.tensordot(metrics[view], distances, 1))
        whitener = _inverse_factor(kernel + PENALTIES[strength] * np.eye(len(kernel)))
        doubt = 1 / np.sum(whitener**2, axis=0)
        for belief, name_weight in enumerate(name_weights[: options[2]]):
            residuals = targets if named is None else targets - name_weight * named
            solution = whitener.T @ (whitener @ residuals)
            held_out = targets - solution * doubt[:, None]  # each example, by all the others
            scores = (held_out - size_bias)[testable]
            evidence = fit_temperature(scores, labels[testable], settings.temperature)[1]
            merit = TRUST * evidence - HEAD_START * np.count_nonzero([view, strength, belief])
            candidate = Candidate(
                metrics[view], whitener, solution, PENALTIES[strength], name_weight, held_out, doubt
            )
            best = sorted([*best, (merit, candidate)], key=lambda pair: -pair[0])[:MOST_KEPT]

    weights = softmax(np.array([merit for merit, _ in best]))
    weights = weights[weights >= LEAST_WEIGHT] / weights[weights >= LEAST_WEIGHT].sum()
    kept = [candidate for _, candidate in best[: len(weights)]]
    scores = np.tensordot(weights, [candidate.held_out for candidate in kept], 1) - size_bias
    doubt = np.dot(weights, [candidate.held_out_doubt for candidate in kept])
    temperature = fit_temperature(scores[testable], labels[testable], settings.temperature)[0]
    held = Verdict(temperature * scores, scores - doubt[:, None])
    return Fit(kept, weights.tolist(), settings.sharpness, temperature, size_bias, held, testable)


def judge(fitted: Fit, distances: Any, named: Any = None, *, closeness: bool = True) -> Verdict:
    """From queries' distances to the examples, as a NumPy or a JAX array.

    The closeness is the score less the variance of the Gaussian process that the fit amounts to.
    It costs most of the time, so it can be left out.
    """
    xp, dtype = distances.__array_namespace__(), distances.dtype
    scores, doubt = -fitted.size_bias.astype(dtype)[None], 0.0
    for weight, candidate in zip(fitted.weights, fitted.candidates, strict=True):
        factors = (-fitted.sharpness * candidate.metric).tolist()
        kernel = xp.exp(sum(factor * distances[n] for n, factor in enumerate(factors) if factor))
        scores = scores + weight * (kernel @ candidate.solution.astype(dtype))
        if named is not None:
            scores = scores + weight * candidate.name_weight * named
        if closeness:
            known = kernel @ candidate.whitener.T.astype(dtype)
            explained = xp.sum(known * known, axis=1, keepdims=True)
            doubt = doubt + weight * (1 + candidate.penalty - explained)
    return Verdict(fitted.temperature * scores, scores - doubt)


def _inverse_factor(matrix: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.cholesky(matrix))
