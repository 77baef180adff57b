"""Photo sets, and trials on them. Each gives figures in fractions of 1, for one draw."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from fsl_jax import Encoder, InputError
from fsl_jax.calibration import roc_auc
from fsl_jax.data.sources.support import find_support
from fsl_jax.heads import Head, Logistic
from fsl_jax.heads.averaged import Averaged
from fsl_jax.heads.base import state_of, verdict_of
from fsl_jax.jobs.classifier import Classifier, classifier_from, decisions
from fsl_jax.jobs.decision import predictions_of
from fsl_jax.jobs.embedder import Embedded, Embedder
from fsl_jax.jobs.examples import Examples
from fsl_jax.jobs.model_choice import embedder_for
from fsl_jax.labelling.suggestions import most_useful
from fsl_jax.models.class_names import embed_names, reads_names
from fsl_jax.models.ensemble import members_of
from fsl_jax.models.head_choice import AUTO, choose_head
from fsl_jax.models.pair_metric import fit_pairs
from fsl_jax.system.files import reading

MEANS, LOGISTIC = "class means", "logistic regression"


class Answers(NamedTuple):
    """`belonging` is higher for an image of a known class."""

    right: np.ndarray
    confidence: np.ndarray
    belonging: np.ndarray
    rejected: np.ndarray


@dataclass(frozen=True, eq=False)
class PhotoSet:
    name: str
    model: Encoder
    classes: list[str]
    labels: np.ndarray
    images: Embedded
    names: np.ndarray | None

    @classmethod
    def read(cls, path: Path, model: Encoder) -> "PhotoSet":
        classes = find_support(path)
        labels = np.arange(len(classes)).repeat([len(files) for files in classes.values()])
        if len(classes) < 4 or np.bincount(labels).min() < 9:
            raise InputError(f"{path.stem} needs 4 classes or more, of 9 images or more")
        embedder = embedder_for(model, classes, cache=True)
        model, images = embedder.model, embedder.whole([*itertools.chain(*classes.values())])
        names = embed_names(model, list(classes)) if reads_names(model) else None
        return cls(path.stem, model, list(classes), labels, images, names)

    @property
    def shipped(self) -> Head:
        return choose_head(self.model, AUTO)

    def by_member(self, head: Averaged) -> Iterator["PhotoSet"]:
        """The set as each member of an ensemble sees it."""
        joined = self.images.features
        for member, share in zip(members_of(self.model), head.shares(joined), strict=True):
            features = dataclasses.replace(share, border=joined.border)
            images = dataclasses.replace(self.images, features=features)
            yield dataclasses.replace(self, model=member, images=images)

    def draw(self, rng: np.random.Generator, shot: int, classes: Sequence[int] = ()) -> np.ndarray:
        """The rows of `shot` random examples of each class."""
        chosen = classes if len(classes) else range(len(self.classes))
        rows = [rng.permutation(np.flatnonzero(self.labels == c))[:shot] for c in chosen]
        return np.concatenate(rows)

    def others(self, rows: np.ndarray) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.labels)), rows)

    def examples(self, rows: np.ndarray) -> Examples:
        """Their classes are the numbers of the set's, as text."""
        present, labels = np.unique(self.labels[rows], return_inverse=True)
        return Examples.of(list(map(str, present)), labels, self.images[rows])

    def classifier(self, rows: np.ndarray, settings: Head, use_names: bool = False) -> Classifier:
        present = np.unique(self.labels[rows])
        names = self.names[present] if use_names and self.names is not None else None
        return classifier_from(Embedder(self.model), settings, self.examples(rows), names)

    def ask(self, classifier: Classifier, rows: np.ndarray, **options: Any) -> Answers:
        """With no digests, a repeat of an example is answered by the head like any other image."""
        queries = dataclasses.replace(self.images[rows], digests=np.zeros(len(rows), int))
        ((_, decision),) = decisions(classifier, [queries], **options)
        found = predictions_of(decision, classifier.examples.outcomes)
        right = np.array([int(p.top[0][0]) for p in found]) == self.labels[rows]
        confidence, score = np.array([(p.confidence, p.score or 0) for p in found]).T
        return Answers(right, confidence, score, np.array([p.label is None for p in found]))

    def answers(self, head: str, examples: np.ndarray, settings: Head, **options: Any) -> Answers:
        """For all other images. The baselines state what their users would read, uncalibrated."""
        rows = self.others(examples)
        if head == AUTO:
            return self.ask(self.classifier(examples, settings), rows, **options)
        classes, labels = np.unique(self.labels[examples], return_inverse=True)
        known, asked = (self.images.features.vector[each] for each in (examples, rows))
        if head == LOGISTIC:
            state = state_of(Logistic(), known, labels, len(classes))
            chances = softmax(verdict_of(Logistic(), state, asked).scores.astype(float), axis=1)
        else:
            sums = np.eye(len(classes))[labels].T @ known
            chances = self.model.calibration.chance(self.model.score(sums[:, None], asked))
        right, best = classes[chances.argmax(axis=1)] == self.labels[rows], chances.max(axis=1)
        return Answers(right, best, best, np.full(len(rows), np.nan))


def sets_in(folder: Path) -> list[Path]:
    with reading(folder):
        paths = sorted(p for p in folder.iterdir() if p.is_dir() or p.suffix == ".zip")
    if not paths:
        raise InputError(f"{folder} holds no folder or zip of classes")
    return paths


def likelihood(photos: PhotoSet, rows: np.ndarray, settings: Head, use_names: bool) -> float:
    """What settings are chosen by: it rewards being right and being honest together."""
    queries, fitted = photos.others(rows), photos.classifier(rows, settings, use_names).fitted
    logits = fitted.verdict(Embedder(photos.model).with_pending_maps(photos.images[queries])).scores
    return float(log_softmax(logits, 1)[np.arange(len(queries)), photos.labels[queries]].mean())


def uneven_pool(photos: PhotoSet, rng: np.random.Generator, examples: np.ndarray) -> np.ndarray:
    """Classes fall evenly, in ratio, from all their images to a tenth of them."""
    queries, way = photos.others(examples), len(photos.classes)
    pool = []
    for label, share in zip(rng.permutation(way), np.geomspace(1, 0.1, way), strict=True):
        members = rng.permutation(queries[photos.labels[queries] == label])
        pool.append(members[: max(1, round(share * len(members)))])
    return np.concatenate(pool)


def strangers(photos: PhotoSet, rng: np.random.Generator, settings: Head, head: str) -> float:
    """The ROC AUC for known images against strangers, with half of the classes known."""
    known_classes = rng.permutation(len(photos.classes))[: len(photos.classes) // 2]
    rows = photos.draw(rng, 5, known_classes.tolist())
    known = np.isin(photos.labels[photos.others(rows)], known_classes)
    return roc_auc(photos.answers(head, rows, settings).belonging, known)


def pairs(photos: PhotoSet, rng: np.random.Generator, head: str) -> float:
    """Balanced accuracy on all pairs of the classes that the support set lacks."""
    taught = rng.permutation(len(photos.classes))[: len(photos.classes) // 2]
    rows, asked = photos.draw(rng, 5, taught.tolist()), ~np.isin(photos.labels, taught)
    model, features = photos.model, photos.images.features
    if head == AUTO:
        try:
            metric, rule = fit_pairs(*photos.examples(rows).for_pairs())
        except InputError:  # no verdict counts as a guess
            return 0.5
        calibration = rule.calibration
        directions = metric.directions(features[asked])
        scores = directions @ directions.T
    else:
        usual, calibration = features.vector[asked], model.calibration
        scores = model.score(usual[:, None], usual)
    first, second = np.triu_indices(asked.sum(), 1)
    same = photos.labels[asked][first] == photos.labels[asked][second]
    said = calibration.chance(scores[first, second]) >= calibration.threshold
    return float(said[same].mean() + 1 - said[~same].mean()) / 2


def pool_right(photos: PhotoSet, rows: np.ndarray, settings: Head, head: str) -> float:
    """The share of the whole set that ends up right, once `rows` are labelled."""
    wrong = ~photos.answers(head, rows, settings, transductive=True).right
    return 1 - wrong.sum() / len(photos.labels)


def suggested(photos: PhotoSet, settings: Head, rounds: int) -> np.ndarray:
    """4 labels a class, starting from none."""
    rows, count = np.empty(0, int), 4 * len(photos.classes) // rounds
    for _ in range(rounds):
        classifier = photos.classifier(rows, settings) if len(rows) else None
        rows = np.append(rows, most_useful(photos.images, count, classifier))
    return rows
