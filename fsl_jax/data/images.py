"""Opening an image as the person who saved it saw it."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageOps

from fsl_jax.errors import InputError
from fsl_jax.files import PathLike

MAX_PIXELS = 256_000_000  # phone cameras reach 200 million
DRAFT_SIZE = (1024, 1024)  # a JPEG larger than this is decoded at a reduced scale
HEIF_SUFFIXES = {".heic", ".heif"}
# Pillow recognises these, but cannot decode them or would run another program to do it.
NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}


class UnreadableImageError(InputError):
    """One file is at fault, and may be skipped."""


@dataclass(frozen=True)
class ImageFile:
    """A file on a disk, in an archive or in a data set, not yet opened."""

    name: str
    open: Callable[[], IO[bytes]]

    @classmethod
    def on_disk(cls, path: PathLike) -> "ImageFile":
        return cls(str(path), lambda: Path(path).open("rb"))

    @classmethod
    def in_memory(cls, name: str, content: bytes) -> "ImageFile":
        return cls(name, lambda: io.BytesIO(content))


ImageSource = PathLike | ImageFile | Image.Image | np.ndarray


def open_image(source: ImageSource) -> Image.Image:
    """An upright, opaque image in mode L or RGB. Arrays are uint8, uint16, or floats in [0, 1]."""
    if isinstance(source, Image.Image):
        return _standardise(source)
    if hasattr(source, "shape"):
        return _standardise(_from_array(np.asarray(source)))
    file = source if isinstance(source, ImageFile) else ImageFile.on_disk(source)
    try:
        with file.open() as stream, _opened(stream) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(
                    f"its {image.width}×{image.height} pixels are past the limit of {MAX_PIXELS:,}"
                )
            image.draft(None, DRAFT_SIZE)
            return _standardise(image)
    except Image.UnidentifiedImageError as error:
        heif = Path(file.name).suffix.lower() in HEIF_SUFFIXES
        cause = "HEIC needs a plug-in: pip install pillow-heif" if heif else "it is not an image"
        raise UnreadableImageError(f"cannot read {file.name}: {cause}") from error
    except Exception as error:  # decoders raise many kinds on a damaged file
        cause = getattr(error, "strerror", None) or str(error)
        raise UnreadableImageError(f"cannot read {file.name}: {cause}") from error


def is_image(file: ImageFile) -> bool:
    """By its name, so that a damaged image is reported; failing that, by its contents."""
    suffix = Path(file.name).suffix.lower()
    if suffix in HEIF_SUFFIXES or Image.registered_extensions().get(suffix) in _formats():
        return True
    with suppress(Exception), file.open() as stream, _opened(stream):
        return True
    return False


@cache
def _formats() -> list[str]:
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    return [name for name in Image.ID if name not in NOT_PICTURES]


@contextmanager
def _opened(stream: IO[bytes]) -> Iterator[Image.Image]:
    """Pillow's own limit is below what cameras give, so ours stands in for it here."""
    own_limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            yield Image.open(stream, formats=_formats())
    except Image.DecompressionBombError as error:
        raise ValueError(f"it is past the limit of {MAX_PIXELS:,} pixels") from error
    finally:
        Image.MAX_IMAGE_PIXELS = own_limit


def _standardise(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode == "F" or image.mode.startswith("I"):
        return Image.fromarray(_to_bytes(np.asarray(image)))
    if image.has_transparency_data:
        return Image.alpha_composite(
            Image.new("RGBA", image.size, "white"), image.convert("RGBA")
        ).convert("RGB")
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if not (array.size and (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4))):
        raise InputError(f"an image array is (height, width[, channels]), not {array.shape}")
    if (
        array.dtype.kind in "iu"
        and array.dtype != np.uint16
        and 0 <= array.min() <= array.max() < 256
    ):
        array = array.astype(np.uint8)
    return Image.fromarray(_to_bytes(array))


def _to_bytes(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint8:
        return array
    white = 65535 if array.dtype.kind in "iu" else 1
    if not 0 <= array.min() <= array.max() <= white:
        raise InputError(
            f"{array.dtype} pixels must lie in [0, {white}], not [{array.min()}, {array.max()}]"
        )
    return np.rint(array * (255 / white)).astype(np.uint8)
