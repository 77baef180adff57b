"""Labelling new images from a few examples."""

import dataclasses
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from fsl_jax.data.dataset import canonical
from fsl_jax.data.images.reading import Images
from fsl_jax.data.sources.folders import listed
from fsl_jax.data.sources.support import Support, find_support, saved_classifier
from fsl_jax.errors import InputError
from fsl_jax.heads import Head
from fsl_jax.heads.fitted import Fitted, Scenes, fit
from fsl_jax.jobs import classifier_file
from fsl_jax.jobs.check import Check, check_examples
from fsl_jax.jobs.decision import explainer
from fsl_jax.jobs.embedding import (
    USUAL,
    Embedded,
    Progress,
    embed_whole,
    unwatched,
)
from fsl_jax.jobs.examples import NONE, Examples, embed_examples, embedded_again
from fsl_jax.jobs.model_choice import as_model
from fsl_jax.jobs.prediction import Prediction
from fsl_jax.jobs.queries import answers_of, chunks_for, request_of
from fsl_jax.jobs.rejection import Rejection, rejection_at, strangers_admitted
from fsl_jax.jobs.scenes import with_scenes
from fsl_jax.models.class_names import embed_names, require_reader
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.file import Own
from fsl_jax.models.head_choice import choose_head, suited
from fsl_jax.system.files import PathLike


@dataclass(frozen=True, eq=False)
class Classifier:
    """An encoder, and a head that is fitted to examples. Make one with `from_examples` or `load`.

    It never changes: each `with_` and `without_` method gives a new one, and embeds only images
    that are new.

    Attributes:
        model: The encoder.
        head: The head that is fitted whenever the examples change.
        rejection: How it turns strangers away, if `with_rejection` has set that.

    >>> sketches = Path(__file__).parents[2] / "docs" / "sketches"
    >>> classifier = Classifier.from_examples(sketches / "examples")
    >>> classifier.predict(sketches / "new" / "a.png")[0].label
    'moon'
    """

    model: Encoder
    head: Head = field(repr=False)
    examples: Examples = field(repr=False)
    name_features: np.ndarray | None = field(repr=False)
    fitted: Fitted = field(repr=False)
    rejection: Rejection | None = None
    cache: bool = field(default=True, repr=False)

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
        """Embed the examples, and fit the head to them.

        Args:
            support: A folder or zip with a sub-folder a class, a table of paths and labels, a list
                of those, pairs of image and label, or images by class name. An image is a path,
                bytes, an open file, a PIL image or an array.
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
        if path := saved_classifier(support):
            raise InputError(f"{path} is a saved classifier; open it with Classifier.load")
        images = find_support(support, skip_unreadable, use_names, leaf_classes)
        model = as_model(model, images, use_names, cache)
        chosen = choose_head(model, head)
        if use_names:
            require_reader(model, chosen)
        reads = {*USUAL, *chosen.reads}
        examples = embed_examples(model, images, reads, skip_unreadable, cache, progress)
        names = embed_names(model, examples.outcomes) if use_names else None
        return fitted_classifier(model, chosen, examples, names, cache)

    @classmethod
    def load(cls, path: PathLike, *, method: Own = None, cache: bool = True) -> "Classifier":
        """Open what `save` wrote. Nothing is fitted again. `method` is as in `load_model`."""
        return cls(*classifier_file.read(path, method), cache)

    def save(self, path: PathLike) -> None:
        """Write one file with the model, the fit, the cut and the examples' features."""
        parts = self.head, self.examples, self.name_features, self.fitted, self.rejection
        classifier_file.write(classifier_file.Content(self.model, *parts), path)

    def export(self, path: PathLike, *, int8: bool = False) -> float | None:
        """As `save` for a `.safetensors` file. An `.onnx` file runs with no JAX.

        With `int8` it is a quarter of the size. The result is then the accuracy that this costs,
        estimated on the examples. If that is clearly over half a point, nothing is written.
        """
        suffix = Path(path).suffix.lower()
        if suffix == ".onnx":
            from fsl_jax.jobs.onnx_file import write_onnx

            return write_onnx(self.model, self.fitted, self.examples, self.rejection, path, int8)
        if int8 or suffix != ".safetensors":
            raise InputError(f"{path} must end in {'' if int8 else '.safetensors or '}.onnx")
        self.save(path)
        return None

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """Their names."""
        return tuple(name for name in self.examples.outcomes if name != NONE)

    @property
    def reads(self) -> set[str]:
        """The names of the features that it takes of an image."""
        return {*USUAL, *self.head.reads}

    def with_examples(self, support: Support, *, skip_unreadable: bool = False) -> "Classifier":
        """A classifier with more examples, given as to `from_examples`, of old or new classes.

        An example that it has already takes its new label.
        """
        images = find_support(support, skip_unreadable, self.name_features is not None)
        new = embed_examples(self.model, images, self.reads, skip_unreadable, self.cache)
        return extended(self, new)

    def without_class(self, name: str) -> "Classifier":
        """A classifier with one class less."""
        known, names = list(map(canonical, self.examples.outcomes)), self.name_features
        if canonical(name) not in known:
            raise InputError(f"there is no class named {name}")
        label = known.index(canonical(name))
        names = None if names is None else np.delete(names, label, axis=0)
        return _refitted(self, self.head, self.examples.without_outcome(label), names)

    def without_examples(self, images: Images) -> "Classifier":
        """A classifier without these examples, each named by its path or given again."""
        known = self.examples.images
        gone = np.zeros(len(known), bool)
        for source in listed(images):
            name = getattr(source, "name", "<image>")
            if not (matches := (known.names == name) & (not name.startswith("<"))).any():
                matches = known.copies_in(embed_whole(self.model, [source], cache=self.cache))
            if not matches.any():
                raise InputError(f"{name} is not among the examples")
            gone |= matches
        return _refitted(self, self.head, self.examples[~gone], self.name_features)

    def with_head(self, head: str | Head = "auto", *, use_names: bool = False) -> "Classifier":
        """A classifier with the same examples, and `head` and `use_names` as in `from_examples`."""
        chosen = choose_head(self.model, head)
        if use_names:
            require_reader(self.model, chosen)
        names = embed_names(self.model, self.examples.outcomes) if use_names else None
        return _refitted(self, chosen, self.examples, names)

    def with_rejection(self, rate: float | None = None) -> "Classifier":
        """A classifier that answers None for strangers, when it is saved or exported too.

        It loses `rate` of the known classes' images, on average. That takes 1 / rate − 1 examples.
        By default it is 0.05, or the lowest rate that the examples allow.
        """
        rejection = rejection_at(self.fitted, self.examples, rate)
        examples = embedded_again(self.model, self.examples, self.head.reads, self.cache)
        admitted = strangers_admitted(self.fitted, examples, rejection.likeness)
        return dataclasses.replace(self, rejection=rejection._replace(strangers_admitted=admitted))

    def predict(
        self,
        images: Images,
        *,
        top_k: int = 1,
        reject_below: float = 0.0,
        reject_unknown: float | None = None,
        transductive: bool = False,
    ) -> list[Prediction]:
        """One prediction for each image. Unless it is transductive, no other query affects it.

        Args:
            images: One image or several. A folder or a zip stands for its images, by name.
            top_k: How many classes `top` lists.
            reject_below: Answer None where the score is under this.
            reject_unknown: Answer None for strangers, at this rate of `with_rejection`.
            transductive: Let the queries teach one another, which helps most with one shot.
        """
        request = request_of(self, top_k, reject_below, reject_unknown, transductive)
        chunks = chunks_for(self, listed(images))
        return [each for _, found in answers_of(self, chunks, request) for each in found]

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
        """As `predict`, but each image's path and prediction as soon as it is ready.

        With `nearest`, each prediction names so many examples, and its `region`. `progress` is
        called with the number of images that are read.
        """
        request = request_of(self, top_k, reject_below, reject_unknown, transductive)
        sources = listed(images, skip_unreadable)

        def watched(chunk: Embedded) -> Embedded:
            progress(int(chunk.positions[-1]) + 1)
            return chunk

        def answers() -> Generator[tuple[str, Prediction], None, None]:
            explained = explainer(self, nearest)
            chunks = chunks_for(self, sources, skip_unreadable)
            with closing(chunks):
                for chunk, found in answers_of(self, map(watched, chunks), request):
                    yield from zip(chunk.names, explained(chunk, found), strict=True)

        return answers()  # a bad request is refused at once, and not at the first answer

    def check(self, *, thorough: bool = True) -> Check:
        """Held-out accuracy, confusions, suspects and duplicates among the examples.

        Of very many examples, a fit may hold out only a sample. `thorough` then tries them all.
        """
        fitted, examples = self.fitted, self.examples
        if thorough and not fitted.tried_all and examples.has(fitted.head.reads):
            fitted = _fit(fitted.head, examples, most_trials=len(examples))
        return check_examples(examples, fitted.trials)


def extended(classifier: Classifier, new: Examples) -> Classifier:
    model, head, names = classifier.model, classifier.head, classifier.name_features
    old = embedded_again(model, classifier.examples, head.reads, classifier.cache)
    new = embedded_again(model, new, old.images.features.names, classifier.cache)
    corrected = old.given_again_in(new)
    examples = old[~corrected].joined(new)
    if names is None:
        return _refitted(classifier, head, examples.without_emptied(old.labels[corrected]), None)
    names = np.concatenate([names, embed_names(model, examples.outcomes[len(names) :])])
    return _refitted(classifier, head, examples, names)


def _refitted(
    old: Classifier, head: Head, examples: Examples, names: np.ndarray | None
) -> Classifier:
    examples = embedded_again(old.model, examples, head.reads, old.cache)
    changed = fitted_classifier(old.model, head, examples, names, old.cache, old.fitted.scenes)
    return changed.with_rejection(old.rejection.rate) if old.rejection else changed


def fitted_classifier(
    model: Encoder,
    head: Head,
    examples: Examples,
    names: np.ndarray | None,
    cache: bool,
    earlier: Scenes | None = None,
) -> Classifier:
    if not any(examples.outcomes):
        raise InputError("the support set has no classes")
    counts = np.bincount(examples.labels, minlength=len(examples.outcomes))
    if names is None and not counts.all():
        raise InputError(f"class {examples.outcomes[counts.argmin()]} has no image to read")
    fitted = _fit(suited(head, model, examples.images.features, names), examples)
    fitted, examples = with_scenes(fitted, model, examples, cache, earlier)
    return Classifier(model, head, examples, names, fitted, cache=cache)


def _fit(head: Head, examples: Examples, most_trials: int | None = None) -> Fitted:
    features, way = examples.images.features, len(examples.outcomes)
    return fit(head, features, examples.labels, way, examples.distinct, most_trials)
