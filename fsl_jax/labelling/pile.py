"""The labelling loop: a pool, the user's answers, and the model's guesses for the rest."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from fsl_jax.data.dataset import canonical
from fsl_jax.data.images.opening import ImageFile, Images
from fsl_jax.data.images.reader import Progress, Reader, unwatched
from fsl_jax.data.sources.folders import listed
from fsl_jax.data.sources.labels import MODEL, USER
from fsl_jax.errors import FewShotWarning, InputError, counted, some_of
from fsl_jax.jobs.classifier import Classifier, caching_only_if
from fsl_jax.jobs.embedder import USUAL
from fsl_jax.jobs.model_choice import embedder_for
from fsl_jax.jobs.prediction import NONE
from fsl_jax.labelling.answers import Answers
from fsl_jax.labelling.classes import Memory, as_label, require_new_names
from fsl_jax.labelling.guessing import Guesser, Guesses
from fsl_jax.labelling.history import Act, Labels, Marks, UndoHistory
from fsl_jax.labelling.labels_file import LabelsFile
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.head_choice import AUTO, choose_head
from fsl_jax.naming import NONE_OF_THESE
from fsl_jax.system.files import PathLike


class OutOfDateError(InputError):
    """An error for an answer to an image whose label has changed meanwhile. Nothing is saved."""


class Entry(NamedTuple):
    """An image of a `Pile`, with its label and who gave it.

    `label` is "" for "none of these", and None while nothing is known.
    """

    number: int
    path: str
    label: str | None
    labelled_by: str
    confidence: float | None


class Pile:
    """Images that are being labelled, with the user's answers and the model's guesses.

    It is the loop behind `fsl-jax label`. Close it, or use it as a context, to unlock the CSV.

    Args:
        pool: Paths of images, or of folders or zips of them.
        labels: The CSV of the user's answers. If it exists, the work goes on from there.
        classifier: Examples to start from, if any.
        model: Without a classifier, the model or its name.
        skip_unreadable: Skip and count the files that cannot be read.
        cache: Keep the features of files on disk, and use those that are there.
        progress: Called with the number of images that are embedded.
        patient: Wait for the new guesses after each answer. Otherwise they follow behind.

    Attributes:
        files: The pool's images. Their places here are the numbers that the methods use.
        model: The encoder.
        version: It grows whenever the answers change.
        history: What `undo` and `redo` go by. The page gives each of its tabs one.
        notices: What was done with each edit of the labels file that could not be taken as it was.
    """

    def __init__(
        self,
        pool: Images,
        labels: PathLike,
        classifier: Classifier | None = None,
        *,
        model: Encoder | PathLike = "auto",
        skip_unreadable: bool = False,
        cache: bool = True,
        progress: Progress = unwatched,
        patient: bool = True,
    ) -> None:
        with ExitStack() as opened:
            file = LabelsFile(labels)
            opened.callback(file.close)
            file.reload_if_changed()  # a bad table is refused before the pool is embedded
            reader = Reader(skip_unreadable, progress)
            files = list({_path_of(file, f): f for f in listed(pool, reader)}.values())
            classifier = classifier and caching_only_if(classifier, cache)
            embedder = classifier.embedder if classifier else embedder_for(model, files, cache)
            self.model, self._embedder, self._patient = embedder.model, embedder, patient
            head = classifier.head if classifier else choose_head(self.model, AUTO)
            self._reads = {*USUAL, *head.reads}
            found = embedder.through(reader).whole(files, self._reads)
            self.files: list[ImageFile] = found.sources.tolist()
            self._answers, self._memory = Answers(file, self.files), Memory(file.beside("page"))
            self._guesser = Guesser(embedder, classifier, found)
            opened.callback(self._guesser.close)
            self._given, self._fixed = self._examples_of(classifier)
            self._equal = _equal_images(found.digests)
            self.version, self.history, self.notices = 0, UndoHistory(), list[str]()
            self.refresh()
            self._guesser.finish()
            if self.lost:
                message = f"{labels} labels {counted(len(self.lost), 'image')} that cannot be found"
                message += f": {some_of(self.lost)}"
                warnings.warn(message, FewShotWarning, 2)
            self._opened = opened.pop_all()

    def answer(self, labels: Labels, *, seen: Labels | None = None) -> dict[int, str | None]:
        """Save these labels, by image number, and give those that they replace.

        Args:
            labels: "" is "none of these", and None takes an answer back.
            seen: The user's label for each image, or None, as the user saw it. If one has changed
                since, `OutOfDateError` is raised.
        """
        self._checked(labels)
        names = set(labels.values())
        what = self._named(list(labels))
        if names == {None}:
            return self._act(f"took back the label of {what}", Marks(labels), seen)
        how = f" as {names.pop() or NONE_OF_THESE}" if len(names) == 1 else ""
        return self._act(f"labelled {what}{how}", Marks(labels), seen)

    def undo(self) -> list[int]:
        """Take back the last `answer`, `rename` or `skip`, and give its images' numbers.

        If one of its labels has changed since, `OutOfDateError` is raised and the act is forgotten.
        """
        return self._replay(self.history.done, self.history.undone)

    def redo(self) -> list[int]:
        """Take back the last `undo`, and give its images' numbers."""
        return self._replay(self.history.undone, self.history.done)

    def rename(self, old: str, new: str | None) -> dict[int, str | None]:
        """Rename a class, or merge it into another. None removes it, and takes its answers back."""
        self.refresh()
        if old not in self.classes:
            raise OutOfDateError(f"there is no class named {old} any more")
        numbers = [number for number, label in self._known.items() if label == old]
        if old in self._fixed or (new is None and old in map(self._given.get, numbers)):
            cause = (
                "a saved classifier, which is not changed" if old in self._fixed else "--support"
            )
            advice = (
                "" if old in self._fixed else ", so it can be renamed or merged, but not removed"
            )
            raise InputError(f"the class {old} has examples in {cause}{advice}")
        description = (
            f"merged {old} into {new}" if new in self.classes else f"renamed {old} to {new}"
        )
        marks = Marks(dict.fromkeys(numbers, new))
        return self._act(f"removed {old}" if new is None else description, marks)

    def skip(self, numbers: Iterable[int], skipped: bool = True) -> None:
        """Keep these images out of `most_useful`, or let them back in."""
        numbers = self._checked(numbers)
        description = f"{'skipped' if skipped else 'brought back'} {self._named(numbers)}"
        self._act(description, Marks(skipped=dict.fromkeys(numbers, skipped)))

    def refresh(self) -> None:
        """Merge in any change that another program has made to the labels file."""
        notices = self._answers.merge_outside_edit({*self._given.values(), *self._fixed})
        if notices is not None:
            self._follow()
            self.notices += notices
            for notice in notices:
                warnings.warn(notice, FewShotWarning, 2)

    def wait_for_guesses(self) -> None:
        """Return once the guesses follow the last answer. A `patient` pile does so by itself."""
        self._guesser.finish()

    def entry(self, number: int) -> Entry:
        """An image's `Entry`, with the user's label or else the model's."""
        return self._entry(number, self._guesser.guesses)

    def most_useful(self, count: int) -> list[Entry]:
        """The images that are most worth a label, best first, of those not answered or skipped."""
        skipped = self._skipped_numbers()
        return list(map(self.entry, self._guesser.most_useful(count, self._known, skipped)))

    def of_class(self, label: str) -> list[Entry]:
        """The images with this label: the model's least confident first, the user's last."""
        guesses = self._guesser.guesses
        entries = (self._entry(number, guesses) for number in range(len(self.files)))
        members = [entry for entry in entries if entry.label == label]
        return sorted(members, key=lambda entry: entry.confidence or np.inf)

    def skipped(self) -> list[Entry]:
        """The images that were skipped, and have no answer yet."""
        return list(map(self.entry, self._skipped_numbers()))

    def disagreements(self) -> list[list[Entry]]:
        """Each set of equal pictures that the user has given different labels."""
        answered = ([self.entry(n) for n in equal if n in self._known] for equal in self._equal)
        return [entries for entries in answered if len({each.label for each in entries}) > 1]

    def counts(self) -> dict[str, tuple[int, int]]:
        """For each label, the pool's images that the user gave it, and those that the model did."""
        answered = [number for number in self._known if number < len(self.files)]
        by_user, guesses = (
            Counter(self._known[number] for number in answered),
            self._guesser.guesses,
        )
        by_model = Counter(guesses.labels if guesses else ())
        by_model.subtract(guesses.labels[number] for number in answered if guesses)
        labels = [*self.classes, *[NONE] * bool(by_user[NONE] + by_model[NONE])]
        return {label: (by_user[label], by_model[label]) for label in labels}

    def estimated_accuracy(self) -> float | None:
        """The mean confidence of the model's labels, or None with too few answers to tell.

        It knows nothing of classes that have not been named.
        """
        guesses, open_ = self._guesser.guesses, ~np.isin(range(len(self.files)), list(self._known))
        if not (guesses and guesses.measured and open_.any()):
            return None
        return float(np.array(guesses.confidences)[open_].mean())

    def classifier(self) -> Classifier:
        """The `Classifier` of the answers so far, as `predict --support` would make it."""
        self.refresh()
        if (classifier := self._guesser.classifier(self._answers.labels)) is None:
            raise InputError("label at least one image first")
        return classifier

    def as_csv(self) -> str:
        """The text of a CSV with the answers and the model's guesses, by absolute path."""
        self.refresh()
        self._guesser.finish()
        entries = (self.entry(n) for n in range(len(self.files)) if n not in self._answers.labels)
        guesses = {e.number: (e.label or NONE, e.confidence) for e in entries if e.confidence}
        return self._answers.exported(guesses)

    @property
    def classes(self) -> list[str]:
        """The names of the classes, in the order of `places`."""
        return [name for name in self.places if name is not None]

    @property
    def places(self) -> list[str | None]:
        """The class on each number key of the page, kept across restarts. None marks a free key."""
        return self._memory.places

    @property
    def lost(self) -> list[str]:
        """The paths in the labels file whose images cannot be found."""
        return self._answers.lost

    @property
    def is_guessing(self) -> bool:
        """Whether the guesses are still those from before the last answer."""
        return self._guesser.is_behind

    def close(self) -> None:
        """Unlock the CSV, so that another pile can use it."""
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _examples_of(self, classifier: Classifier | None) -> tuple[dict[int, str], set[str]]:
        """The labels of its examples that are files, and the classes that have any others."""
        given, fixed = dict[int, str](), set[str]()
        if classifier:
            examples = classifier.examples
            for source, label in zip(examples.images.sources, examples.labels, strict=True):
                if isinstance(source, ImageFile) and not source.name.startswith("<"):
                    given[self._answers.number_of(source)] = canonical(examples.outcomes[label])
                else:
                    fixed.add(canonical(examples.outcomes[label]))
            fixed |= set(map(canonical, classifier.classes)) - set(given.values())
        return given, fixed

    def _checked(self, numbers: Iterable[int]) -> list[int]:
        numbers = list(numbers)
        if wrong := [number for number in numbers if not 0 <= number < len(self._answers.files)]:
            raise InputError(f"there is no image number {wrong[0]}")
        return numbers

    def _named(self, numbers: list[int]) -> str:
        if len(numbers) == 1:
            return Path(self._answers.files[numbers[0]].name).name
        return counted(len(numbers), "image")

    def _act(
        self, description: str, marks: Marks, seen: Labels | None = None
    ) -> dict[int, str | None]:
        self.refresh()
        before = self._marks_of(marks)
        self._change(marks, seen or {})
        self.history.done.append(Act(description, before, self._marks_of(marks)))
        self.history.undone.clear()
        return dict(before.labels)

    def _replay(self, acts: list[Act], reversed_acts: list[Act]) -> list[int]:
        """Reverse the last of `acts`. A redo reverses an undo."""
        if not acts:
            return []
        self.refresh()
        description, wanted, expected = acts[-1]
        try:
            self._change(wanted, seen=expected.labels)
        except OutOfDateError:
            acts.pop()  # it would block the acts before it for ever
            raise
        acts.pop()
        reversed_acts.append(Act(description, expected, wanted))
        return wanted.numbers

    def _marks_of(self, like: Marks) -> Marks:
        """Those that the same images have now."""
        skipped = {n: self._answers.paths[n] in self._memory.skipped for n in like.skipped}
        return Marks({number: self._known.get(number) for number in like.labels}, skipped)

    def _change(self, marks: Marks, seen: Labels) -> None:
        for number in self._checked(seen):
            if (now := self._known.get(number)) != seen[number]:
                state = "has no label" if now is None else f"is labelled {now or NONE_OF_THESE}"
                raise OutOfDateError(f"{self._named([number])} was changed elsewhere, and {state}")
        if marks.skipped:
            self._memory.skip({self._answers.paths[n]: on for n, on in marks.skipped.items()})
        if marks.labels:
            labels = {n: v if v is None else as_label(v) for n, v in marks.labels.items()}
            after = {label for label in (self._known | labels).values() if label} | self._fixed
            require_new_names(self.classes, after)
            # An example that is back at its own label needs no row.
            rows = {n: None if v == self._given.get(n) else v for n, v in labels.items()}
            self._answers.record(rows)
            self._follow()

    def _follow(self) -> None:
        answers = self._answers.labels
        self._known = self._given | answers
        self._memory.arrange(filter(None, [*sorted(self._fixed), *self._known.values()]))
        self._names, self.version = {NONE, *self.classes}, self.version + 1
        new = [n for n in answers if not (self._guesser.knows(n) or n in self._answers.away)]
        files = [self._answers.files[number] for number in new]
        lenient = self._embedder.through(Reader(skip_unreadable=True))
        for chunk in lenient.chunks(files, self._reads) if new else ():
            for row, position in enumerate(chunk.positions):
                self._guesser.meet(new[position], chunk[row : row + 1])
        self._guesser.follow(answers)
        if self._patient:
            self._guesser.finish()

    def _entry(self, number: int, guesses: Guesses | None) -> Entry:
        path = self._answers.files[number].name
        if number in self._known:
            return Entry(number, path, self._known[number], USER, None)
        is_guessed = guesses and number < len(self.files) and number not in guesses.examples
        if guesses and is_guessed and guesses.labels[number] in self._names:
            return Entry(number, path, guesses.labels[number], MODEL, guesses.confidences[number])
        return Entry(number, path, None, "", None)

    def _skipped_numbers(self) -> list[int]:
        numbers = map(self._answers.numbers.get, self._memory.skipped)
        return sorted(
            n for n in numbers if n is not None and n < len(self.files) and n not in self._known
        )


def _equal_images(digests: np.ndarray) -> list[list[int]]:
    numbers = defaultdict[int, list[int]](list)
    for number, digest in enumerate(digests.tolist()):
        numbers[digest].append(number)
    return [equal for equal in numbers.values() if len(equal) > 1]


def _path_of(file: LabelsFile, source: object) -> str:
    if not isinstance(source, ImageFile) or source.name.startswith("<bytes>"):
        raise InputError("a pile's images must be files, since the CSV names each by its path")
    return file.path_to(source.name)
