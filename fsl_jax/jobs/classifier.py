"""Labelling new images from a few examples."""

import dataclasses
import itertools
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from fsl_jax.data.dataset import canonical
from fsl_jax.data.images.opening import Images, ImageSource
from fsl_jax.data.images.reader import Progress, Reader, unwatched
from fsl_jax.data.sources.folders import listed
from fsl_jax.data.sources.support import Support, find_support
from fsl_jax.errors import InputError
from fsl_jax.features import MAPS, concatenated
from fsl_jax.heads import Head, Verdict
from fsl_jax.heads.fitted import Fitted
from fsl_jax.jobs.check import Check, check_examples
from fsl_jax.jobs.classifier_file import read_classifier, write_classifier
from fsl_jax.jobs.decision import Decision, decide, predictions_of
from fsl_jax.jobs.embedder import USUAL, Embedded, Embedder
from fsl_jax.jobs.examples import Examples
from fsl_jax.jobs.explanation import explainer
from fsl_jax.jobs.export import write_onnx
from fsl_jax.jobs.fitting import fit_examples
from fsl_jax.jobs.model_choice import embedder_for
from fsl_jax.jobs.prediction import NONE, Prediction
from fsl_jax.jobs.rejection import Rejection, rejection_at
from fsl_jax.models.class_names import embed_names
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.file import Own
from fsl_jax.models.head_choice import choose_head, is_transductive
from fsl_jax.models.levels import scaled_for_more
from fsl_jax.settings import require_range
from fsl_jax.system.files import PathLike


@dataclass(frozen=True, eq=False)
class Classifier:
    """A few-shot image classifier: an encoder, and a head that is fitted to examples.

    Make one with `from_examples` or `load`.

    It never changes: each `with_` and `without_` method gives a new one, and embeds only images
    that are new.

    Attributes:
        head: The head that is fitted whenever the examples change.
        rejection: Its threshold for "none of these", if `with_rejection` has set that.
        asked_rate: The rate that `with_rejection` was given. Without one, it follows the examples.

    >>> classifier = Classifier.from_examples("docs/sketches/examples")
    >>> classifier.predict("docs/sketches/new/a.png")[0].label
    'moon'
    """

    embedder: Embedder = field(repr=False)
    head: Head = field(repr=False)
    examples: Examples = field(repr=False)
    name_features: np.ndarray | None = field(repr=False)
    fitted: Fitted = field(repr=False)
    rejection: Rejection | None = None
    asked_rate: float | None = field(default=None, repr=False)

    @classmethod
    def from_examples(
        cls,
        support: Support,
        model: Encoder | PathLike = "auto",
        *,
        skip_unreadable: bool = False,
        head: str | Head = "auto",
        use_names: bool = False,
        cache: bool = True,
        leaf_classes: bool = False,
        progress: Progress = unwatched,
    ) -> "Classifier":
        """A classifier of these labelled examples. It needs no training.

        Args:
            support: A folder or zip with a sub-folder for each class, a table of paths and labels,
                a list of those, pairs of image and label, or images by class name. An image is a
                path, bytes, an open file, a PIL image or an array.
                Images under the name "" are examples of "none of these".
            model: An encoder or its name. `auto` chooses by the examples.
            skip_unreadable: Skip and count the files that cannot be read.
            head: `auto` for the model's default, `model` for its own scoring, a name in
                `heads.HEADS`, or a `Head`.
            use_names: Add what the class names say, with a backbone that reads text. A class then
                needs no image.
            cache: Keep the features of files on disk, and use those that are there.
            leaf_classes: Of nested folders, each innermost one is a class.
            progress: Called with the number of examples that are embedded.
        """
        reader = Reader(skip_unreadable, progress)
        images = find_support(support, reader, use_names, leaf_classes)
        embedder = embedder_for(model, images, cache, use_names)
        chosen = choose_head(embedder.model, head, use_names)
        examples = Examples.read(embedder.through(reader), images, {*USUAL, *chosen.reads})
        names = embed_names(embedder.model, examples.outcomes) if use_names else None
        return classifier_from(embedder, chosen, examples, names)

    @classmethod
    def load(cls, path: PathLike, *, method: Own = None, cache: bool = True) -> "Classifier":
        """The classifier that `save` wrote, with its fit. `method` is as in `load_model`."""
        model, fields = read_classifier(path, method)
        return cls(Embedder(model, cache), **fields)

    def save(self, path: PathLike) -> None:
        """Write one safetensors file with the model, the fit and the examples' features."""
        write_classifier(self.model, vars(self), path)

    def export(self, path: PathLike, *, int8: bool = False) -> float | None:
        """Write an `.onnx` file that runs with no JAX, or a `.safetensors` file as `save` does.

        With `int8` it is a quarter of the size. The result is then the accuracy that this costs,
        estimated on the examples. If that is clearly over half a point, nothing is written.
        """
        suffix = Path(path).suffix.lower()
        if suffix == ".onnx":
            return write_onnx(self.model, self.fitted, self.examples, self.rejection, path, int8)
        if int8 or suffix != ".safetensors":
            raise InputError(f"{path} must end in {'' if int8 else '.safetensors or '}.onnx")
        self.save(path)
        return None

    @property
    def model(self) -> Encoder:
        """The encoder."""
        return self.embedder.model

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The names of the classes."""
        return tuple(name for name in self.examples.outcomes if name != NONE)

    @property
    def reads(self) -> set[str]:
        """The names of the `Features` that it computes for every image."""
        return {*USUAL, *self.head.reads, *set(self.fitted.head.reads) - {MAPS}}

    def with_examples(
        self, support: Support, *, skip_unreadable: bool = False, progress: Progress = unwatched
    ) -> "Classifier":
        """A classifier with more examples, given as to `from_examples`, of old or new classes.

        An example that it has already takes its new label.
        """
        reader = Reader(skip_unreadable, progress)
        images = find_support(support, reader, self.name_features is not None)
        model = scaled_for_more(self.model, list(itertools.chain(*images.values())))
        embedder = dataclasses.replace(self.embedder, model=model)
        new = Examples.read(embedder.through(reader), images, self.reads)
        return extended(dataclasses.replace(self, embedder=embedder), new)

    def without_class(self, name: str) -> "Classifier":
        """A classifier with one class less."""
        known, names = list(map(canonical, self.examples.outcomes)), self.name_features
        if canonical(name) not in known:
            raise InputError(f"there is no class named {name}")
        label = known.index(canonical(name))
        names = None if names is None else np.delete(names, label, axis=0)
        return _refitted(self, self.head, self.examples.without_outcomes([label]), names)

    def without_examples(self, images: Images) -> "Classifier":
        """A classifier without these examples, each named by its path or given again."""
        gone = np.zeros(len(self.examples), bool)
        for source in listed(images):
            gone |= self.examples.rows_of_image(self.embedder, source, gone)
        return _refitted(self, self.head, self.examples[~gone], self.name_features)

    def with_head(self, head: str | Head = "auto", *, use_names: bool = False) -> "Classifier":
        """A classifier with the same examples, and `head` and `use_names` as in `from_examples`."""
        chosen = choose_head(self.model, head, use_names)
        names = embed_names(self.model, self.examples.outcomes) if use_names else None
        return _refitted(self, chosen, self.examples, names)

    def with_rejection(self, rate: float | None = None) -> "Classifier":
        """A classifier that answers None for strangers, which are images of none of its classes.

        It loses at most `rate` of the known classes' images, on average, which takes 1 / rate − 1
        examples. By default it is 0.05, or the lowest that the examples allow, after any edit.
        """
        rejection = rejection_at(self.fitted, self.examples, rate)
        return dataclasses.replace(self, rejection=rejection, asked_rate=rate)

    def predict(
        self,
        images: Images,
        *,
        top_k: int = 1,
        reject_below: float = 0.0,
        reject_unknown: float | None = None,
        transductive: bool = False,
    ) -> list[Prediction]:
        """A `Prediction` for each image. Unless it is transductive, no other query affects it.

        Args:
            images: One image or several. A folder or a zip stands for its images, by name.
            top_k: How many classes `top` lists.
            reject_below: Answer None where the score is under this.
            reject_unknown: Answer None for strangers, at this rate of `with_rejection`.
            transductive: Let the queries teach one another, which helps most with one shot.
        """
        answers = self.stream(
            images,
            top_k=top_k,
            reject_below=reject_below,
            reject_unknown=reject_unknown,
            transductive=transductive,
        )
        return [prediction for _, prediction in answers]

    def stream(
        self,
        images: Images,
        *,
        top_k: int = 1,
        reject_below: float = 0.0,
        reject_unknown: float | None = None,
        transductive: bool = False,
        skip_unreadable: bool = False,
        nearest: int = 0,
        progress: Progress = unwatched,
    ) -> Generator[tuple[str, Prediction], None, None]:
        """Each image's path and `Prediction` as soon as it is ready, with `predict`'s arguments.

        With `nearest`, each prediction names so many examples, and its `region`. `progress` is
        called with the number of images that are read.
        """
        require_range("top_k", top_k, 1)
        require_range("reject_below", reject_below, 0, 1)
        reader, outcomes = Reader(skip_unreadable, progress), self.examples.outcomes
        chunks = embed_queries(self, listed(images, reader), reader)
        decided = decisions(self, chunks, reject_unknown, transductive)

        def answers() -> Generator[tuple[str, Prediction], None, None]:
            explain = explainer(self.embedder, self.fitted, self.examples, nearest)
            with closing(chunks):
                for queries, decision in decided:
                    predictions = predictions_of(decision, outcomes, top_k, reject_below)
                    predictions = explain(queries, predictions, decision.ranking)
                    yield from zip(queries.paths, predictions, strict=True)

        return answers()  # a bad request is refused at once, and not at the first answer

    def check(self, *, thorough: bool = True) -> Check:
        """Held-out accuracy, confusions, suspects and duplicates among the examples.

        Of very many examples, a fit may hold out only a sample. `thorough` then tries them all.
        """
        fitted, examples = self.fitted, self.examples
        if thorough and not fitted.tried_all and examples.has(fitted.head.reads):
            fitted = examples.fitted_by(fitted.head, most_trials=len(examples))
        return check_examples(examples, fitted.trials)


def embed_queries(
    classifier: Classifier, sources: Iterable[ImageSource], reader: Reader
) -> Generator[Embedded, None, None]:
    """The queries, in chunks. New images keep their maps too, in case they are scenes."""
    uncached = set(classifier.fitted.head.reads) - classifier.reads
    return classifier.embedder.through(reader).chunks(sources, classifier.reads, uncached)


def decisions(
    classifier: Classifier,
    chunks: Iterable[Embedded],
    reject_unknown: float | None = None,
    transductive: bool = False,
) -> Iterator[tuple[Embedded, Decision]]:
    """Each chunk of queries with its decision. Queries that affect one another come as one."""
    fitted, examples, rejection = classifier.fitted, classifier.examples, classifier.rejection
    if reject_unknown is not None:
        rejection = rejection_at(fitted, examples, reject_unknown)
    together = is_transductive(classifier.head, transductive)
    threshold = rejection.likeness if rejection else -np.inf

    def decided(queries: Embedded) -> tuple[Embedded, Decision]:
        features = classifier.embedder.with_pending_maps(queries)
        verdict = Verdict(*(part.astype(float) for part in fitted.verdict(features)))
        if together and not fitted.head.transductive and len(examples):
            known = examples.features, examples.labels, examples.distinct
            verdict = fitted.taught(verdict, features, *known)
        answered = examples.answers_for(queries.digests)
        return queries, decide(verdict, answered, examples.outcomes, fitted.scale, threshold)

    return map(decided, _pooled(classifier, chunks) if together else chunks)


def _pooled(classifier: Classifier, chunks: Iterable[Embedded]) -> Iterator[Embedded]:
    pool, failure = list[Embedded](), None
    try:
        for chunk in chunks:
            pool.append(chunk.only(classifier.reads))
            classifier.embedder.require_room(int(chunk.positions[-1]) + 1, classifier.reads)
    except (InputError, KeyboardInterrupt) as error:
        failure = error  # what was embedded is still labelled
    if pool:
        yield concatenated(pool)
    if failure:
        raise failure


def caching_only_if(classifier: Classifier, allowed: bool) -> Classifier:
    """For a job that is given a classifier: either of the two can turn the cache off."""
    embedder = Embedder(classifier.model, allowed and classifier.embedder.cache)
    return dataclasses.replace(classifier, embedder=embedder)


def classifier_from(
    embedder: Embedder, head: Head, examples: Examples, names: np.ndarray | None = None
) -> Classifier:
    """`Classifier.from_examples`, for examples that are embedded already."""
    fitted, examples = fit_examples(embedder, head, examples, names)
    return Classifier(embedder, head, examples, names, fitted)


def extended(classifier: Classifier, new: Examples) -> Classifier:
    """`Classifier.with_examples`, for examples that are embedded already."""
    embedder, head, names = classifier.embedder, classifier.head, classifier.name_features
    old = classifier.examples.with_features(embedder, head.reads)
    corrected = old.given_again_in(new)
    examples = old.updated_by(new.with_features(embedder, old.features.names), corrected)
    if names is None:  # a class whose every example was corrected is gone
        emptied = np.setdiff1d(old.labels[corrected], examples.labels).tolist()
        return _refitted(classifier, head, examples.without_outcomes(emptied), None)
    names = np.concatenate([names, embed_names(embedder.model, examples.outcomes[len(names) :])])
    return _refitted(classifier, head, examples, names)


def _refitted(
    old: Classifier, head: Head, examples: Examples, names: np.ndarray | None
) -> Classifier:
    changed = classifier_from(old.embedder, head, examples, names)
    return changed.with_rejection(old.asked_rate) if old.rejection else changed
