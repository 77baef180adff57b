"""An exported classifier, run by ONNX Runtime. Nothing here imports JAX."""

from collections.abc import Generator

from fsl_jax.data.images.opening import Images
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.data.images.reader import Progress, Reader, unwatched
from fsl_jax.data.sources.folders import listed
from fsl_jax.jobs.onnx_file import read_exported
from fsl_jax.jobs.prediction import Prediction, prediction_of
from fsl_jax.settings import require_range
from fsl_jax.system.files import PathLike


class OnnxClassifier:
    """A classifier that runs without JAX, from an ONNX file that `Classifier.export` wrote.

    Attributes:
        classes: The names of the classes.
        preprocessing: How it prepares an image.
    """

    def __init__(self, path: PathLike) -> None:
        self._session, facts = read_exported(path, "classes")
        self._labels = facts["classes"]
        self.classes: tuple[str, ...] = tuple(name for name in self._labels if name is not None)
        self.preprocessing = Preprocessing(**facts["preprocessing"])

    def predict(self, images: Images, *, reject_below: float = 0.0) -> list[Prediction]:
        """A `Prediction` for each image. Its `top` has only the label, or nothing if rejected."""
        return [answer for _, answer in self.stream(images, reject_below=reject_below)]

    def stream(
        self,
        images: Images,
        *,
        reject_below: float = 0.0,
        skip_unreadable: bool = False,
        progress: Progress = unwatched,
    ) -> Generator[tuple[str, Prediction], None, None]:
        """Each image's path and `Prediction` as soon as it is ready."""
        require_range("reject_below", reject_below, 0, 1)
        reader = Reader(skip_unreadable, progress)
        for (picture,) in reader.read(listed(images, reader), self.preprocessing):
            found = self._session.run(None, {"image": picture.pixels[None]})
            number, confidence, score = (output.item() for output in found)
            top = () if (label := self._labels[number]) is None else ((label, score),)
            yield picture.name, prediction_of(label, confidence, score, top, reject_below)
