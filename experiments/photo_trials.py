"""The trials behind `experiments.photos`. Each gives figures in fractions of 1, for one draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fsl_jax import Model
from fsl_jax.calibration import log_softmax, roc_auc, softmax
from fsl_jax.data.folders import find_classes
from fsl_jax.heads import Logistic
from fsl_jax.heads.auto.regression import Settings
from fsl_jax.labelling.answering import Answerer, Request
from fsl_jax.labelling.embedding import Embedded, embed_whole
from fsl_jax.labelling.examples import Examples
from fsl_jax.labelling.pair_metric import fit_pairs
from fsl_jax.labelling.suggesting import most_useful
from fsl_jax.models.head_choice import AUTO, OWN, part_sizes, usual_features
from fsl_jax.models.names import embed_names
from fsl_jax.models.pretrained import record_of

MEANS, LOGISTIC = "class means", "logistic regression"
RATE = 0.1


class Answers(NamedTuple):
    """`belonging` is higher for an image of a known class."""

    right: np.ndarray
    confidence: np.ndarray
    belonging: np.ndarray
    rejected: np.ndarray


@dataclass(frozen=True, eq=False)
class PhotoSet:
    name: str
    model: Model
    classes: list[str]
    labels: np.ndarray
    images: Embedded
    names: np.ndarray | None

    @classmethod
    def read(cls, path: Path, model: Model) -> "PhotoSet":
        classes = find_classes(path)
        labels = np.arange(len(classes)).repeat([len(files) for files in classes.values()])
        images = embed_whole(model, [f for files in classes.values() for f in files], False, True)
        names = embed_names(model, list(classes)) if record_of(model).reads_names else None
        return cls(path.stem, model, list(classes), labels, images, names)

    def draw(self, rng: np.random.Generator, shot: int, classes: Sequence[int] = ()) -> np.ndarray:
        """The rows of `shot` random examples of each class."""
        chosen = classes if len(classes) else range(len(self.classes))
        rows = [rng.permutation(np.flatnonzero(self.labels == c))[:shot] for c in chosen]
        return np.concatenate(rows)

    def others(self, rows: np.ndarray) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.labels)), rows)

    def answerer(
        self, rows: np.ndarray, settings: Settings, head: str = AUTO, use_names: bool = False
    ) -> Answerer:
        """Its classes are the numbers of the set's, as text."""
        rows = rows[np.argsort(self.labels[rows], kind="stable")]
        present, labels = np.unique(self.labels[rows], return_inverse=True)
        examples = Examples(labels, *(part[rows] for part in self.images[1:]))
        names = self.names[present] if use_names and self.names is not None else None
        chosen = {MEANS: OWN, LOGISTIC: Logistic()}.get(head, head)
        return Answerer(self.model, list(map(str, present)), examples, chosen, names, settings)  # type: ignore[arg-type]

    def ask(self, answerer: Answerer, rows: np.ndarray, request: Request | None = None) -> Answers:
        """The baselines state what their users would read: the shipped score, or a softmax."""
        features, classes = self.images.features[rows], np.array(answerer.classes, int)
        if answerer.head == AUTO:
            found = answerer.answer(features, request or Request())
            right = np.array([int(p.top[0][0]) for p in found]) == self.labels[rows]
            confidence, score = np.array([(p.confidence, p.score) for p in found]).T
            return Answers(right, confidence, score, np.array([p.label is None for p in found]))
        usual = usual_features(self.model, features)
        if isinstance(answerer.head, Logistic):
            chances = softmax(np.asarray(answerer.head.score(answerer.state, usual), float))
        else:
            members = np.eye(len(classes))[answerer.examples.labels]
            sums = members.T @ usual_features(self.model, answerer.examples.features)
            chances = self.model.calibration.chance(self.model.score(sums[:, None], usual))
        right, best = classes[chances.argmax(axis=1)] == self.labels[rows], chances.max(axis=1)
        return Answers(right, best, best, np.zeros(len(rows), bool))


def likelihood(photos: PhotoSet, rows: np.ndarray, settings: Settings, use_names: bool) -> float:
    """What settings are chosen by: it rewards being right and being honest together."""
    queries, judge = photos.others(rows), photos.answerer(rows, settings, AUTO, use_names).judge
    logits = judge.verdict(photos.images.features[queries]).logits
    return float(log_softmax(logits)[np.arange(len(queries)), photos.labels[queries]].mean())


def uneven_pool(photos: PhotoSet, rng: np.random.Generator, examples: np.ndarray) -> np.ndarray:
    """Classes fall evenly, in ratio, from all their images to a tenth of them."""
    queries, way = photos.others(examples), len(photos.classes)
    pool = []
    for label, share in zip(rng.permutation(way), np.geomspace(1, 0.1, way), strict=True):
        members = rng.permutation(queries[photos.labels[queries] == label])
        pool.append(members[: max(1, round(share * len(members)))])
    return np.concatenate(pool)


def strangers(
    photos: PhotoSet, rng: np.random.Generator, settings: Settings, head: str
) -> tuple[float, float, float]:
    """With half of the classes known: ROC AUC, and the known and strangers that are rejected."""
    known_classes = rng.permutation(len(photos.classes))[: len(photos.classes) // 2]
    rows = photos.draw(rng, 5, known_classes.tolist())
    queries, request = photos.others(rows), Request(reject_unknown=RATE)
    answers = photos.ask(photos.answerer(rows, settings, head), queries, request)
    known = np.isin(photos.labels[queries], known_classes)
    rejected = answers.rejected if head == AUTO else np.full(len(queries), np.nan)
    return roc_auc(answers.belonging, known), rejected[known].mean(), rejected[~known].mean()


def pairs(photos: PhotoSet, rng: np.random.Generator, head: str) -> float:
    """Balanced accuracy on all pairs of the classes that the support set lacks."""
    taught = rng.permutation(len(photos.classes))[: len(photos.classes) // 2]
    rows, asked = photos.draw(rng, 5, taught.tolist()), ~np.isin(photos.labels, taught)
    model, features = photos.model, photos.images.features
    if head == AUTO:
        sizes = part_sizes(model, features)
        metric, calibration = fit_pairs(features[rows], photos.labels[rows], sizes)
        scores = metric.likeness(features[asked])
    else:
        usual, calibration = usual_features(model, features[asked]), model.calibration
        scores = model.score(usual[:, None], usual)
    first, second = np.triu_indices(asked.sum(), 1)
    same = photos.labels[asked][first] == photos.labels[asked][second]
    said = calibration.chance(scores[first, second]) >= calibration.threshold
    return float(said[same].mean() + 1 - said[~same].mean()) / 2


def pool_right(photos: PhotoSet, rows: np.ndarray, settings: Settings, head: str) -> float:
    """The share of the whole set that ends up right, once `rows` are labelled."""
    answerer, request = photos.answerer(rows, settings, head), Request(transductive=True)
    wrong = ~photos.ask(answerer, photos.others(rows), request).right
    return 1 - wrong.sum() / len(photos.labels)


def suggested(photos: PhotoSet, settings: Settings, rounds: int) -> np.ndarray:
    """4 labels a class, starting from none."""
    rows, count = np.empty(0, int), 4 * len(photos.classes) // rounds
    for _ in range(rounds):
        answerer = photos.answerer(rows, settings) if len(rows) else None
        rows = np.append(rows, most_useful(photos.model, photos.images, count, answerer))
    return rows
