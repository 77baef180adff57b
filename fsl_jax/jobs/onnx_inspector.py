"""An exported inspector, run by ONNX Runtime. Nothing here imports JAX."""

from collections.abc import Iterator

from fsl_jax.data.images.opening import Images, UnreadableImageError
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.data.images.proportions import OCTAVES, InProportion
from fsl_jax.data.images.reader import Complaints, Progress, Reader, unwatched
from fsl_jax.data.sources.folders import listed
from fsl_jax.jobs.alarm import alarm_from_json
from fsl_jax.jobs.inspection import Inspection, inspection_of
from fsl_jax.jobs.onnx_file import read_exported
from fsl_jax.system.files import PathLike
from fsl_jax.system.outputs import ALARM


class OnnxInspector:
    """An inspector that runs without JAX, from an ONNX file that `Inspector.save` wrote.

    Attributes:
        alarm: Its threshold, and the mistakes that it expects.
        threshold: An anomaly over this is flagged. It is None if there is no verdict.
        shapes: The heights and widths that its graph takes, which are those of its examples.
    """

    def __init__(self, path: PathLike) -> None:
        self._session, facts = read_exported(path, ALARM)
        settings = facts["preprocessing"]
        self.shapes: list[tuple[int, ...]] = list(map(tuple, settings.pop("shapes")))
        self._preprocessing = (InProportion if "side" in settings else Preprocessing)(**settings)
        self.alarm = alarm_from_json(facts[ALARM])
        self.threshold = self.alarm.threshold

    def inspect(self, images: Images) -> list[Inspection]:
        """An `Inspection` for each image, in their order."""
        return list(self.stream(images))

    def stream(
        self, images: Images, *, skip_unreadable: bool = False, progress: Progress = unwatched
    ) -> Iterator[Inspection]:
        """Each image's `Inspection` as soon as it is ready.

        An image of other proportions than `shapes` counts as unreadable.
        """
        reader = Reader(skip_unreadable, progress)
        with Complaints(reader) as complaints:
            for (picture,) in reader.read(listed(images, reader), self._preprocessing):
                if picture.pixels.shape[:2] not in self.shapes:
                    complaints.unreadable(self._refusal(picture.name))
                    continue
                anomaly, heat = self._session.run(None, {"image": picture.pixels[None]})
                found = anomaly.item(), heat[0], self.threshold
                yield inspection_of(picture.name, picture.source, *found)

    def _refusal(self, name: str) -> UnreadableImageError:
        shapes = self._preprocessing.shapes  # type: ignore[attr-defined]
        octaves = [n for n, shape in zip(OCTAVES, shapes, strict=True) if shape[:2] in self.shapes]
        known = " or ".join(f"{2 ** (n - 0.5):.2f} to {2 ** (n + 0.5):.2f}" for n in octaves)
        return UnreadableImageError(
            f"cannot inspect {name}: an exported inspector takes only the proportions of its "
            f"examples, which is a width of {known} times the height"
        )
