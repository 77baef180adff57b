"""Estimators for scikit-learn. An image in `X` is a path, bytes, a PIL image or an array."""

import tempfile
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from fsl_jax.data.images.opening import ImageSource, settled
from fsl_jax.data.images.reader import STRICT
from fsl_jax.errors import InputError, require_extra
from fsl_jax.features import VECTOR, Features, concatenated
from fsl_jax.heads import HEADS, Auto, Head, Mean, Verdict
from fsl_jax.heads.fitted import fit
from fsl_jax.jobs.classifier import Classifier, decisions, embed_queries
from fsl_jax.jobs.decision import Decision
from fsl_jax.jobs.embedder import Embedder, objects
from fsl_jax.jobs.model_choice import embedder_for
from fsl_jax.models.encoder import Encoder, feature_shapes
from fsl_jax.system.files import PathLike

require_extra("sklearn", "sklearn", "fsl_jax.sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin  # noqa: E402
from sklearn.utils import Tags  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data  # noqa: E402

__all__ = ["FewShotClassifier", "HeadClassifier", "ImageFeatures"]


class _OfImages(BaseEstimator):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        takes = tags.input_tags
        takes.one_d_array = takes.three_d_array = takes.string = True
        takes.two_d_array = False  # rows of numbers are no images
        return tags


class FewShotClassifier(ClassifierMixin, _OfImages):
    """A scikit-learn classifier of images. The arguments are those of `Classifier.from_examples`.

    Attributes:
        classes_: The labels, sorted if they are all numbers or all text.
        classifier_: What `fit` made. Its model is fixed from then on, and a pickle holds it.
    """

    def __init__(
        self, model: Encoder | PathLike = "auto", head: str | Head = "auto", cache: bool = True
    ) -> None:
        self.model, self.head, self.cache = model, head, cache

    def fit(self, X: Any, y: Any) -> Self:
        """Embed the examples, and fit the head."""
        images, labels = _images(X), _labels(y)
        if len(images) != len(labels):
            raise InputError(f"there are {len(images)} images and {len(labels)} labels")
        if any(label is None or label != label for label in labels):
            raise InputError("a label is missing")
        self.classes_ = _classes(labels)
        examples: dict[Any, list[ImageSource]] = {label: [] for label in self.classes_}
        for image, label in zip(images, labels, strict=True):
            examples[label].append(image)
        numbered = {str(number): each for number, each in enumerate(examples.values())}
        self.classifier_ = Classifier.from_examples(
            numbered, self.model, head=self.head, cache=self.cache
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The images' labels, (images,)."""
        best = self._decided(X).label
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The calibrated confidence in each of `classes_`, (images, classes)."""
        return self._decided(X).chances

    def _decided(self, X: Any) -> Decision:
        check_is_fitted(self)
        chunks = embed_queries(self.classifier_, _images(X), STRICT)
        return concatenated([decision for _, decision in decisions(self.classifier_, chunks)])

    def __getstate__(self) -> dict[str, Any]:
        """As the classifier's own file, which holds no open archive, path or picture."""
        state = dict(super().__getstate__())
        if classifier := state.get("classifier_"):
            with tempfile.TemporaryDirectory() as folder:
                classifier.save(path := Path(folder, "classifier.safetensors"))
                state["classifier_"] = path.read_bytes(), getattr(classifier.model, "method", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "classifier_" in state:
            content, method = state["classifier_"]
            with tempfile.TemporaryDirectory() as folder:
                (path := Path(folder, "classifier.safetensors")).write_bytes(content)
                self.classifier_ = Classifier.load(path, method=method, cache=self.cache)


class ImageFeatures(TransformerMixin, _OfImages):
    """A scikit-learn transformer from images to feature vectors, as `embed_images` gives them.

    Attributes:
        model_: The encoder that `fit` chose, so that all later rows can be compared.
    """

    def __init__(self, model: Encoder | PathLike = "auto", cache: bool = True) -> None:
        self.model, self.cache = model, cache

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the model by these images, unless one is named."""
        self.model_ = embedder_for(self.model, _images(X), self.cache).model
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The images' features in float32, (images, length)."""
        check_is_fitted(self)
        vectors = Embedder(self.model_, self.cache).whole(_images(X)).features.vector
        return vectors.reshape(len(vectors), -1)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of the columns: `feature0`, `feature1` and so on."""
        check_is_fitted(self)
        count = feature_shapes(self.model_, [VECTOR]).vector.size
        return objects([f"feature{number}" for number in range(count)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class HeadClassifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier of (examples, length) vectors, by a calibrated head.

    Our heads compare the vectors' directions, so columns of unrelated measurements suit them badly.

    Args:
        head: `auto`, a name in `heads.HEADS`, or a `Head`.

    Attributes:
        classes_: The labels, sorted.
    """

    def __init__(self, head: str | Head = "auto") -> None:
        self.head = head

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the head, and its confidence by leaving examples out. Equal examples count once."""
        X, y = validate_data(self, X, y, dtype=np.float32, ensure_min_features=2)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        rows = np.unique(np.column_stack([X, labels]), axis=0, return_index=True)[1]
        self._fitted = fit(self._head_for(X), Features(X), labels, len(self.classes_), rows)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The rows' labels, (rows,)."""
        best = self._verdict(X).ranking.argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The calibrated confidence in each of `classes_`, (rows, classes)."""
        return softmax(self._verdict(X).scores.astype(float), axis=1)

    def _head_for(self, vectors: np.ndarray) -> Head:
        if isinstance(self.head, Head):
            return self.head
        if self.head == "auto":  # it needs a spread to measure by
            return Auto() if np.ptp(vectors, axis=0).any() else Mean()
        if self.head not in HEADS:
            raise InputError(f"head must be one of auto, {', '.join(HEADS)}, not {self.head}")
        return HEADS[self.head]()

    def _verdict(self, X: Any) -> Verdict:
        check_is_fitted(self)
        # In float32, the last digits of a product depend on how many rows it has.
        return self._fitted.verdict(Features(validate_data(self, X, dtype=float, reset=False)))


def _labels(y: Any) -> list[Any]:
    """A list's labels skip NumPy, which would make mixed ones text, and look inside a tuple."""
    if not hasattr(y, "shape") and isinstance(y, Iterable):
        y = list(y)
        if all(isinstance(label, Hashable) for label in y):
            return y
    return list(column_or_1d(y))


def _rows(values: Any) -> list[Any]:
    """A table of one column stands for that column."""
    if hasattr(values, "shape"):
        array = np.asarray(values)
        return list(array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array)
    return list(values)


def _images(X: Any) -> list[ImageSource]:
    rows = [] if isinstance(X, str | bytes | Path) else _rows(X)
    if not rows or any(getattr(row, "ndim", None) == 1 for row in rows):
        raise InputError(
            "X must list images: paths, PIL images, or arrays of (height, width[, channels]). "
            "Reshape rows of pixels first"
        )
    return [settled(str(row) if isinstance(row, str) else row) for row in rows]


def _classes(labels: list[Any]) -> np.ndarray:
    """NumPy would turn mixed labels into text, and look inside a tuple."""
    distinct = list(dict.fromkeys(labels))
    is_plain = len({np.asarray(each).dtype.kind for each in distinct if np.isscalar(each)}) == 1
    return np.sort(distinct) if is_plain and all(map(np.isscalar, distinct)) else objects(distinct)
