"""Labelling new images from a few examples."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fsl_jax.data.dataset import canonical
from fsl_jax.data.folders import listed
from fsl_jax.data.images import Images, ImageSource
from fsl_jax.data.support import Support, find_support, saved_classifier
from fsl_jax.errors import InputError
from fsl_jax.files import PathLike
from fsl_jax.heads import Head
from fsl_jax.labelling.answering import Answerer, Request
from fsl_jax.labelling.checking import Check, check_examples
from fsl_jax.labelling.choosing import as_model
from fsl_jax.labelling.copies import copies
from fsl_jax.labelling.embedding import embed_chunks, embed_whole
from fsl_jax.labelling.examples import Examples, embed_examples, no_examples, require_distinct
from fsl_jax.labelling.predictions import Prediction
from fsl_jax.labelling.storing import read_classifier, write_classifier
from fsl_jax.models.file import Own
from fsl_jax.models.head_choice import choose_head
from fsl_jax.models.model import Model
from fsl_jax.models.names import embed_names


@dataclass(frozen=True, eq=False)
class Classifier:
    """A model, and a head fitted to a support set. Make one with `from_examples` or `load`.

    It never changes: each `with_` and `without_` method gives a new one, and embeds only images
    that are new.

    >>> sketches = Path(__file__).parents[2] / "docs" / "sketches"
    >>> classifier = Classifier.from_examples(sketches / "examples")
    >>> classifier.predict(sketches / "new" / "a.png")[0].label
    'moon'
    """

    model: Model
    classes: tuple[str, ...]
    _answerer: Answerer = field(repr=False)
    _cache: bool = field(default=True, repr=False)

    @classmethod
    def from_examples(
        cls,
        support: Support,
        model: Model | PathLike = "omniglot",
        *,
        skip_unreadable: bool = False,
        head: str | Head = "auto",
        use_names: bool = False,
        cache: bool = True,
    ) -> "Classifier":
        """Embed the examples.

        Args:
            support: A folder or zip with a sub-folder a class, a CSV of paths and labels, a list
                of those, or images by class name. An image is a path, bytes, an open file, a PIL
                image or an array.
            model: A model or its name. `auto` chooses by the examples.
            skip_unreadable: Skip and count the files that cannot be read.
            head: `auto`, `model` for the method's own scoring, a name in `heads.HEADS`, or a
                `Head`. With a trained model, `auto` is its own scoring.
            use_names: Add what the class names say, with a backbone that reads text. A class then
                needs no image.
            cache: Keep the features of files on disk, and use those that are there.
        """
        if path := saved_classifier(support):
            raise InputError(f"{path} is a saved classifier; open it with Classifier.load")
        examples = find_support(support, skip_unreadable, keep_empty=use_names)
        model = as_model(model, list(itertools.chain(*examples.values())), use_names)
        chosen = choose_head(model, head)
        names = embed_names(model, [], chosen) if use_names else None
        empty = cls(model, (), Answerer(model, (), no_examples(), chosen, names), cache)
        return empty._extended(examples, skip_unreadable, merge=False)

    @classmethod
    def load(cls, path: PathLike, *, method: Own = None, cache: bool = True) -> "Classifier":
        """Open what `save` wrote. `method` is as in `load_model`."""
        answerer = read_classifier(path, method)
        return cls(answerer.model, tuple(answerer.classes), answerer, cache)

    def save(self, path: PathLike) -> None:
        """Write one model file, which holds the head and the examples' features too."""
        write_classifier(self._answerer, path)

    def export(self, path: PathLike) -> None:
        """As `save` for a `.safetensors` file. An `.onnx` file runs with no JAX."""
        suffix = Path(path).suffix.lower()
        if suffix == ".onnx":
            from fsl_jax.labelling.exporting import write_onnx

            write_onnx(self._answerer, path)
        elif suffix == ".safetensors":
            self.save(path)
        else:
            raise InputError(f"{path} must end in .safetensors or .onnx")

    def with_class(self, name: str, images: Images) -> "Classifier":
        """A classifier with one more class."""
        return self._extended(find_support({name: images}), skip_unreadable=False, merge=False)

    def with_examples(self, support: Support, *, skip_unreadable: bool = False) -> "Classifier":
        """A classifier with more examples, given as to `from_examples`, of old or new classes."""
        examples = find_support(support, skip_unreadable, self._answerer.names is not None)
        return self._extended(examples, skip_unreadable, merge=True)

    def without_class(self, name: str) -> "Classifier":
        """A classifier with one class less."""
        known = list(map(canonical, self.classes))
        if canonical(name) not in known:
            raise InputError(f"there is no class named {name}")
        label, examples, names = known.index(canonical(name)), self._examples, self._answerer.names
        left = examples[examples.labels != label]
        left = dataclasses.replace(left, labels=left.labels - (left.labels > label))
        classes = self.classes[:label] + self.classes[label + 1 :]
        return self._with(classes, left, None if names is None else np.delete(names, label, axis=0))

    def without_examples(self, images: Images) -> "Classifier":
        """A classifier without these examples, each named by its path or given again."""
        examples = self._examples
        gone = np.zeros(len(examples), bool)
        for source in listed(images):
            name = getattr(source, "name", "<image>")
            matches = np.flatnonzero((examples.paths == name) & (not name.startswith("<")))
            if not len(matches):
                given = embed_whole(self.model, [source], False, self._cache)
                matches = copies(given.sketches, examples.sketches)[:, 1]
            if not len(matches):
                raise InputError(f"{name} is not among the examples")
            gone[matches] = True
        return self._with(self.classes, examples[~gone], self._answerer.names)

    def with_head(self, head: str | Head = "auto", *, use_names: bool = False) -> "Classifier":
        """A classifier with the same examples, and `head` and `use_names` as in `from_examples`."""
        chosen = choose_head(self.model, head)
        names = embed_names(self.model, self.classes, chosen) if use_names else None
        changed = dataclasses.replace(
            self, _answerer=dataclasses.replace(self._answerer, head=chosen)
        )
        return changed._with(self.classes, self._examples, names)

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
            reject_unknown: Answer None for strangers, at the price of at most this share of the
                known classes' images. It takes 1 / share − 1 examples.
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
    ) -> Iterator[tuple[str, Prediction]]:
        """As `predict`, but each image's path and prediction as soon as it is ready."""
        request = Request(top_k, reject_below, reject_unknown, transductive)
        sources = listed(images, skip_unreadable)
        chunks = embed_chunks(self.model, sources, skip_unreadable, self._cache)
        for chunk, predictions in self._answerer.stream(chunks, request):
            yield from zip(chunk.names, predictions, strict=True)

    def check(self) -> Check:
        """Leave-one-out accuracy, confusions, suspects and duplicates among the examples."""
        return check_examples(self._answerer)

    @property
    def _examples(self) -> Examples:
        return self._answerer.examples

    def _extended(
        self, images: Mapping[str, Sequence[ImageSource]], skip_unreadable: bool, merge: bool
    ) -> "Classifier":
        require_distinct(list(images))
        known = set(map(canonical, self.classes)) if merge else set()
        added = [name for name in images if canonical(name) not in known]
        require_distinct(classes := (*self.classes, *added))
        number = {canonical(name): label for label, name in enumerate(classes)}
        by_label = {number[canonical(name)]: sources for name, sources in images.items()}
        new = embed_examples(self.model, by_label, skip_unreadable, self._cache)
        if len(new):
            new = dataclasses.replace(new, features=self._answerer.as_stored(new.features))
        if (names := self._answerer.names) is not None:
            names = np.concatenate([names, embed_names(self.model, added, self._answerer.head)])
        return self._with(classes, self._examples.joined(new), names)

    def _with(
        self, classes: tuple[str, ...], examples: Examples, names: np.ndarray | None
    ) -> "Classifier":
        if not classes:
            raise InputError("the support set has no classes")
        counts = np.bincount(examples.labels, minlength=len(classes))
        if names is None and not counts.all():
            raise InputError(f"class {classes[counts.argmin()]} has no image to read")
        answerer = Answerer(self.model, classes, examples, self._answerer.head, names)
        return dataclasses.replace(self, classes=classes, _answerer=answerer)


def answerer_of(classifier: Classifier) -> Answerer:
    return classifier._answerer


def caches(classifier: Classifier) -> bool:
    return classifier._cache
