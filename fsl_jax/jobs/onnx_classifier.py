"""An exported classifier, run by ONNX Runtime. Nothing here imports JAX."""

import json
from collections.abc import Generator
from pathlib import Path

from fsl_jax.data.images.opening import Images
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.data.images.reader import Progress, Reader, unwatched
from fsl_jax.data.sources.folders import listed
from fsl_jax.errors import InputError
from fsl_jax.jobs.prediction import Prediction, prediction_of
from fsl_jax.naming import argument
from fsl_jax.settings import require_range
from fsl_jax.system.files import PathLike, digest_of, reading

FORMAT_VERSION = 3
BLANK_CHECKSUM = "0" * 64  # a file's `sha256` is that of its bytes with this in its place


class OnnxClassifier:
    """A file that `Classifier.export` wrote, of this release or an earlier one.

    Attributes:
        classes: Their names.
        preprocessing: How it prepares an image.
    """

    def __init__(self, path: PathLike) -> None:
        import onnxruntime

        with reading(path):
            content = Path(path).read_bytes()
        try:
            self._session = onnxruntime.InferenceSession(
                content, providers=["CPUExecutionProvider"]
            )
            stored = self._session.get_modelmeta().custom_metadata_map
            version, self._labels, preprocessing = (
                json.loads(stored[key]) for key in ("format_version", "classes", "preprocessing")
            )
            is_newer, checksum = version > FORMAT_VERSION, json.loads(stored.get("sha256", '""'))
            is_sound = _has_checksum(content, checksum) if checksum else version < 3
        except Exception as error:  # its errors share no base class
            raise InputError(
                f"{path} is damaged, or is not an ONNX file from fsl-jax; "
                f"a network of your own goes in {argument('model')}"
            ) from error
        if is_newer:
            raise InputError(f"{path} has format version {version}; upgrade fsl-jax")
        if not is_sound:
            raise InputError(f"{path} is damaged or was edited: its checksum is wrong")
        self.classes: tuple[str, ...] = tuple(name for name in self._labels if name is not None)
        self.preprocessing = Preprocessing(**preprocessing)

    def predict(self, images: Images, *, reject_below: float = 0.0) -> list[Prediction]:
        """As `Classifier.predict`. `top` has only the label, and so nothing for a stranger."""
        return [answer for _, answer in self.stream(images, reject_below=reject_below)]

    def stream(
        self,
        images: Images,
        *,
        reject_below: float = 0.0,
        skip_unreadable: bool = False,
        progress: Progress = unwatched,
    ) -> Generator[tuple[str, Prediction], None, None]:
        """As `Classifier.stream`."""
        require_range("reject_below", reject_below, 0, 1)
        reader = Reader(skip_unreadable, progress)
        for (picture,) in reader.read(listed(images, reader), self.preprocessing):
            found = self._session.run(None, {"image": picture.pixels[None]})
            number, confidence, score = (output.item() for output in found)
            top = () if (label := self._labels[number]) is None else ((label, score),)
            yield picture.name, prediction_of(label, confidence, score, top, reject_below)


def _has_checksum(content: bytes, checksum: str) -> bool:
    before, _, after = content.rpartition(checksum.encode())
    return digest_of([before, BLANK_CHECKSUM.encode(), after]) == checksum
