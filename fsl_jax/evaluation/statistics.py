"""Answers, their accuracy, and what that accuracy is worth."""

from dataclasses import dataclass, field

import numpy as np

Z95 = 1.96


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The result of `evaluate`: every answer, the accuracy and its intervals, as fractions of 1.

    Attributes:
        names: The classes.
        truth: (queries,), each query's class, as an index into `names`.
        predicted: (queries,), each query's answer, as such an index.
        accuracy: The mean over the episodes.
        ci95: 1.96 standard errors of that mean, as papers report it. It covers the choice of
            episodes from these images, and shrinks without end as episodes are added.
        ci95_images: The half-width of an interval that covers the choice of images too.
        head: The name of the head that answered.
        transductive: Whether queries affected one another.
        left_out: Queries that were not counted, being copies of one of their examples.
        episode_accuracies: In the order of the episodes, for paired comparisons.
    """

    names: tuple[str, ...]
    truth: np.ndarray
    predicted: np.ndarray
    accuracy: float
    ci95: float
    ci95_images: float | None = None
    head: str = "model"
    transductive: bool = False
    left_out: int = 0
    episode_accuracies: tuple[float, ...] = field(default=(), repr=False)

    @classmethod
    def of(
        cls, names: tuple[str, ...], truth: np.ndarray, predicted: np.ndarray, trials: np.ndarray
    ) -> "Evaluation":
        """An `Evaluation` of answers that you have already.

        `truth` and `predicted` are (queries,) indices into `names`. `trials` are independent
        accuracies, such as those of episodes. One trial has no spread, so its interval is 1.
        """
        spread = Z95 * trials.std(ddof=1) / np.sqrt(len(trials)) if len(trials) > 1 else 1.0
        return cls(names, truth.ravel(), predicted.ravel(), float(trials.mean()), float(spread))

    def per_class(self) -> dict[str, float]:
        """The accuracy on each class that was asked about."""
        asked = np.bincount(self.truth)
        right = np.bincount(self.truth, self.truth == self.predicted)
        return {self.names[i]: float(right[i] / asked[i]) for i in np.flatnonzero(asked)}

    def most_confused(self, count: int = 10) -> list[tuple[str, str, int]]:
        """The commonest mistakes, each as the true class, the predicted class and a count."""
        mistakes = np.stack([self.truth, self.predicted], axis=1)[self.truth != self.predicted]
        pairs, times = np.unique(mistakes, axis=0, return_counts=True)
        order = np.argsort(-times, kind="stable")[:count]
        return [(self.names[pairs[i, 0]], self.names[pairs[i, 1]], int(times[i])) for i in order]


def exact_interval(share: float, trials: float) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval, which stays honest near 100% and for few trials.

    >>> [round(end, 2) for end in exact_interval(1.0, 10)]
    [0.69, 1.0]
    """
    from scipy.special import betaincinv

    right, wrong = share * trials, (1 - share) * trials
    low = betaincinv(right, wrong + 1, 0.025) if right > 0 else 0.0
    high = betaincinv(right + 1, wrong, 0.975) if wrong > 0 else 1.0
    return float(low), float(high)


def half_width(share: float, trials: float) -> float:
    """To the farther end of the exact interval."""
    low, high = exact_interval(share, trials)
    return max(share - low, high - share)


def over_images(
    support: np.ndarray, queries: np.ndarray, right: np.ndarray, counted: np.ndarray
) -> float:
    """The 95% half-width of an accuracy, had other images of the same classes been collected.

    Each argument has a row an episode: its examples, padded with −1; its queries; which of those
    were right; and which count. An image sways the mean as a query and as an example, and the
    variance of that sway gives an effective number of trials, which is never more than the number
    of images.
    """
    images, real = max(support.max(), queries.max()) + 1, support >= 0
    weights = counted / counted.sum(axis=1, keepdims=True)  # each episode weighs the same
    by_episode = np.sum(weights * right, axis=1)
    accuracy, episodes = by_episode.mean(), len(by_episode)
    excess, shots = by_episode - accuracy, real.sum(axis=1)
    as_query = np.bincount(queries.ravel(), np.ravel(weights * (right - accuracy)), images)
    as_example = np.bincount(support[real], excess.repeat(shots), images)
    by_chance = np.sum(shots * excess**2)  # what the luck of the draws adds to as_example
    sway = np.sum((as_query + as_example) ** 2) - by_chance
    variance = max(sway, np.sum(excess**2)) / episodes**2
    distinct = len(np.unique(queries[counted]))
    trials = min(distinct, accuracy * (1 - accuracy) / variance) if variance > 0 else distinct
    return half_width(float(np.clip(accuracy, 0, 1)), trials)
