"""The labelling loop: a pool, the user's answers, and the model's guesses for the rest."""

import unicodedata
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from fsl_jax.data.dataset import canonical
from fsl_jax.data.folders import listed
from fsl_jax.data.images import ImageFile, Images
from fsl_jax.data.tables import MODEL
from fsl_jax.errors import InputError
from fsl_jax.files import PathLike
from fsl_jax.labelling.choosing import as_model
from fsl_jax.labelling.classifier import Classifier, answerer_of
from fsl_jax.labelling.embedding import Progress, embed_whole
from fsl_jax.labelling.examples import no_examples
from fsl_jax.labelling.ledger import COLUMNS, USER, Ledger
from fsl_jax.labelling.relabelling import Relabeller
from fsl_jax.models.head_choice import without_pixels
from fsl_jax.models.model import Model
from fsl_jax.spreadsheets import as_csv

LONGEST_LABEL = 200


class Entry(NamedTuple):
    """An image of the pool. `label` is "" for "none of these", and None while nothing is known."""

    number: int
    path: str
    label: str | None
    labelled_by: str
    confidence: float | None


class Pile:
    """What `fsl-jax label` shows. Close it, or use it as a context, to let go of the CSV.

    Args:
        pool: Paths of images, or of folders or zips of them.
        labels: The CSV of the user's answers. If it exists, the work goes on from there.
        classifier: Examples to start from, if any.
        model: Without a classifier, the model or its name.
        skip_unreadable: Skip and count the files that cannot be read.
        cache: Keep the features of files on disk, and use those that are there.
        progress: Called with the number of images that are embedded.

    Attributes:
        files: The pool's images. Their places here are the numbers that the methods use.
    """

    def __init__(
        self,
        pool: Images,
        labels: PathLike,
        classifier: Classifier | None = None,
        *,
        model: Model | PathLike = "auto",
        skip_unreadable: bool = False,
        cache: bool = True,
        progress: Progress = lambda done: None,
    ) -> None:
        self._ledger = Ledger(labels)
        try:
            files = list({self._key_of(f): f for f in listed(pool, skip_unreadable)}.values())
            model = classifier.model if classifier else as_model(model, files)
            found = embed_whole(model, files, skip_unreadable, cache, progress)
            self.files: list[ImageFile] = [files[n] for n in found.positions]  # type: ignore[misc]
            self._start(model, classifier, found.features, found.sketches, cache)
        except BaseException:
            self.close()
            raise

    def answer(self, labels: Mapping[int, str]) -> None:
        """Save these labels, by image number, and relabel the rest. "" is "none of these"."""
        for number in labels:
            if not 0 <= number < len(self.files):
                raise InputError(f"there is no image number {number}")
        changes = {self._keys[number]: _checked(label) for number, label in labels.items()}
        before = self._ledger.answers()
        self._ledger.record(changes)
        self._undone_by.append({key: before.get(key) for key in changes})
        self._relabel()

    def undo(self) -> list[int]:
        """Take back the last call of `answer`, and give its images' numbers."""
        if not self._undone_by:
            return []
        self._ledger.record(self._undone_by[-1])
        numbers = [self._rows[key] for key in self._undone_by.pop()]
        self._relabel()
        return numbers

    def entry(self, number: int) -> Entry:
        """The user's label for this image, or else the model's."""
        path = self.files[number].name
        if number in self._known:
            return Entry(number, path, self._known[number], USER, None)
        if self._guesses is None:
            return Entry(number, path, None, "", None)
        return Entry(number, path, self._best[number], MODEL, self._confidences[number])

    def most_useful(self, count: int) -> list[Entry]:
        """The unanswered images that are most worth a label, best first."""
        numbers = self._relabeller.most_useful(count, list(self._known), self._guesses, self._taken)
        return [self.entry(number) for number in numbers]

    def of_class(self, label: str) -> list[Entry]:
        """The images with this label: the model's least confident first, the user's last."""
        entries = (self.entry(number) for number in range(len(self.files)))
        members = [entry for entry in entries if entry.label == label]
        return sorted(members, key=lambda entry: entry.confidence or np.inf)

    def counts(self) -> dict[str, tuple[int, int]]:
        """For each label, the pool's images that the user gave it, and those that the model did."""
        by_user = Counter(label for row, label in self._known.items() if row < len(self.files))
        by_model = Counter(self._best[n] for n in np.flatnonzero(~self._taken) if self._guesses)
        return {label: (by_user[label], by_model[label]) for label in self._classes}

    def estimated_accuracy(self) -> float | None:
        """The mean confidence of the model's labels, or None with too few answers to tell.

        It knows nothing of classes that have not been named.
        """
        if not (self._guesses and self._guesses.measured) or self._taken.all():
            return None
        return float(self._guesses.chances.max(axis=1)[~self._taken].mean())

    def as_csv(self) -> str:
        """Every image's label, and who gave it. Paths start from the labels file's folder."""
        rows = [[*COLUMNS, "confidence"]]
        for entry in map(self.entry, range(len(self.files))):
            confidence = "" if entry.confidence is None else f"{min(entry.confidence, 0.9999):.4f}"
            rows.append(
                [self._keys[entry.number], entry.label or "", entry.labelled_by, confidence]
            )
        return as_csv(rows)

    @property
    def can_undo(self) -> bool:
        """Whether an answer has been given since the pile was opened, and not taken back."""
        return bool(self._undone_by)

    def close(self) -> None:
        """Let another pile use the CSV."""
        self._ledger.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _key_of(self, source: object) -> str:
        if not isinstance(source, ImageFile) or source.name.startswith("<bytes>"):
            raise InputError("a pool holds files, since the CSV names each image by its path")
        return self._ledger.key(source.name)

    def _start(
        self,
        model: Model,
        classifier: Classifier | None,
        features: np.ndarray,
        sketches: np.ndarray,
        cache: bool,
    ) -> None:
        """Examples and earlier answers that lie outside the pool get rows after the pool's."""
        ledger = self._ledger
        self._keys = [ledger.key(file.name) for file in self.files]
        self._rows = {key: row for row, key in enumerate(self._keys)}
        blocks = [(features, sketches)]
        if outside := {k: file for k, file in ledger.answered_files.items() if k not in self._rows}:
            found = embed_whole(model, [self.files[0], *outside.values()], True, cache)
            keys = np.array(["", *outside])[found.positions[1:]]  # one is sure to be readable
            self._rows |= {key: row for row, key in enumerate(keys.tolist(), len(self._rows))}
            blocks.append((found.features[1:], found.sketches[1:]))

        self._support: dict[int, str] = {}
        examples = answerer_of(classifier).examples if classifier else no_examples()
        if classifier and len(examples):
            blocks = [(answerer_of(classifier).as_stored(f), s) for f, s in blocks]
            for row, (path, label) in enumerate(
                zip(examples.paths, examples.labels, strict=True), len(self._rows)
            ):
                self._support[self._rows.get(ledger.key(path), row)] = classifier.classes[label]
            blocks.append((examples.features, examples.sketches))
        features, sketches = map(np.concatenate, zip(*blocks, strict=True))
        self._relabeller = Relabeller(
            model, without_pixels(model, features), sketches, len(self.files)
        )
        self._undone_by: list[dict[str, str | None]] = []
        self._classes: list[str] = []
        self._relabel()

    def _relabel(self) -> None:
        answers = self._ledger.answers().items()
        answered = {self._rows[key]: label for key, label in answers if key in self._rows}
        self._known = {row: canonical(label) for row, label in self._support.items()} | answered
        present = dict.fromkeys(self._known.values())
        # A class keeps its place, and so its key on the page.
        self._classes = [c for c in dict.fromkeys([*self._classes, *present]) if c in present]
        places = {label: place for place, label in enumerate(self._classes)}
        latest_first = list(self._known)[::-1]
        labels = [places[self._known[row]] for row in latest_first]
        self._guesses = self._relabeller.guess(latest_first, labels, len(places))
        self._taken = np.isin(np.arange(len(self.files)), latest_first)
        if self._guesses:
            self._best = [self._classes[n] for n in self._guesses.chances.argmax(axis=1).tolist()]
            self._confidences = self._guesses.chances.max(axis=1).tolist()


def _checked(label: str) -> str:
    if len(label) > LONGEST_LABEL or any(unicodedata.category(c) in ("Cc", "Cs") for c in label):
        raise InputError(f"a label is one line of at most {LONGEST_LABEL} characters")
    return canonical(label).strip()
