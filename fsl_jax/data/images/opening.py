"""Opening an image as the person who saved it saw it."""

import hashlib
import io
import math
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

from fsl_jax.data.images import decoding, tiff
from fsl_jax.data.images.tones import Deep, Levels, alpha_bytes, levels_spanning, opaque
from fsl_jax.errors import InputError
from fsl_jax.system.files import PathLike, digest_of

HEIF_SUFFIXES = {".heic", ".heif"}
PLAIN_MODES = {"1", "L", "LA", "RGB", "RGBA", "I;16", "I", "F"}  # an array's type tells them apart
UPRIGHTING = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
SIDEWAYS = [UPRIGHTING[orientation] for orientation in (5, 6, 7, 8)]


class UnreadableImageError(InputError):
    """One file is at fault, and may be skipped."""


@dataclass(frozen=True, slots=True)
class ImageFile:
    """A file on a disk, in an archive or in a data set, not yet opened."""

    name: str
    open: Callable[[], IO[bytes]]
    path: Path | None = None
    is_shared: bool = True  # as an archive is, so that only one thread may read it

    @classmethod
    def on_disk(cls, path: PathLike) -> "ImageFile":
        place = path if isinstance(path, Path) else Path(path)
        return cls(str(path), partial(_open_regular, place), place, is_shared=False)

    @classmethod
    def in_memory(cls, name: str, content: bytes) -> "ImageFile":
        return cls(name, lambda: io.BytesIO(content), is_shared=False)


ImageSource = PathLike | ImageFile | Image.Image | np.ndarray | bytes | IO[bytes]
Images = ImageSource | Iterable[ImageSource]


def settled(source: ImageSource) -> ImageFile | Image.Image | np.ndarray:
    """A form that can be read more than once."""
    if isinstance(source, ImageFile | Image.Image):
        return source
    if isinstance(source, str | os.PathLike):
        return ImageFile.on_disk(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return ImageFile.in_memory("<bytes>", bytes(source))
    if hasattr(source, "shape"):
        return np.asarray(source)
    if hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        return ImageFile.in_memory(str(getattr(source, "name", "<file>")), source.read())
    raise InputError(
        "an image is a path, bytes, a file open in binary mode, a PIL image or an array, "
        f"not {type(source).__name__}"
    )


def several(images: Any) -> Iterable[ImageSource]:
    """An array of up to three axes is one image, unless its last axis is too long for channels."""
    if (shape := getattr(images, "shape", None)) is not None:
        if len(shape) == 3 and shape[0] == 3 and shape[2] > 4:
            raise InputError(
                f"an array of shape {tuple(shape)} could be one image with its channels first, or "
                "three grey ones. Pass (height, width, channels), or a list of images"
            )
        return [images] if len(shape) < 3 or (len(shape) == 3 and shape[2] <= 4) else images
    single = isinstance(images, str | bytes | bytearray | memoryview) or hasattr(images, "read")
    return images if isinstance(images, Iterable) and not single else [images]


def name_of(source: ImageSource, position: int) -> str:
    return source.name if isinstance(source, ImageFile) else f"<image {position}>"


def open_image(source: ImageSource, levels: Levels | None = None) -> Image.Image:
    """An upright, opaque image in mode L or RGB. Arrays are uint8, uint16, or floats in [0, 1].

    One of more than 8 bits is black and white at `levels`, or else gets a scale of its own.
    """
    source = settled(source)
    if not isinstance(source, ImageFile):
        return _standardise(_of_memory(source), levels)
    with opened(source) as stream:
        decoded = _of_file(stream)
        unread = {key: decoded.info.get(key) for key in (decoding.MORE_PAGES, decoding.MORE_BANDS)}
        image = _standardise(decoded, levels)
        image.info.update(unread)
        return image


def pixels_in(file: ImageFile) -> int:
    """By its header. Pillow decodes an icon to learn that, and no other format."""
    with opened(file) as stream:
        if decoding.is_tiff(stream):
            return tiff.pixels_in_tiff(stream)
        return math.prod(decoding.identify(stream).size)


def own_size(source: ImageSource) -> tuple[int, int]:
    """The width and the height of the upright image. `open_image` reduces a large JPEG."""
    if isinstance(source := settled(source), ImageFile):
        with opened(source) as stream:
            if (
                not decoding.is_tiff(stream)
                and (image := decoding.identify(stream)).format == "JPEG"
            ):
                return image.size[::-1] if _turn_of(image) in SIDEWAYS else image.size
    return open_image(source).size


def extremes_of(source: ImageSource) -> Levels | None:
    """The range of an image of more than 8 bits. No other image is decoded."""
    source, found = settled(source), None
    with suppress(InputError):  # reading it in earnest will say why
        if isinstance(source, ImageFile):
            with opened(source) as stream:
                is_deep = tiff.is_deep_tiff if decoding.is_tiff(stream) else decoding.is_deep
                found = _of_file(stream) if is_deep(stream) else None
        elif isinstance(source, Image.Image) or source.dtype.kind in "iu":
            found = _of_memory(source)
    return found.extremes() if isinstance(found, Deep) else None


def readable(sources: Iterable[ImageSource]) -> Iterator[Image.Image]:
    """For a first look at a sample. Reading them in earnest reports the others."""
    for source in sources:
        with suppress(UnreadableImageError):
            yield open_image(source, levels_spanning([extremes_of(source)]))


def content_digest(source: ImageSource) -> str:
    source = settled(source)
    if isinstance(source, ImageFile):
        with opened(source) as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]
    if isinstance(source, Image.Image):
        source.load()  # a TIFF turns itself here
        notes = [*map(source.info.get, ("transparency", "icc_profile")), _turn_of(source)]
        if source.mode not in PLAIN_MODES or notes != [None] * len(notes):
            meaning = repr([source.mode, source.getpalette(None), *notes])
            return digest_of([np.asarray(source), meaning.encode()])
    return digest_of([np.asarray(source)])


def is_image(file: ImageFile) -> bool:
    """By its name, so that a damaged image is reported; failing that, by its contents."""
    if has_image_suffix(file.name):
        return True
    with suppress(UnreadableImageError), opened(file) as stream:
        return decoding.is_tiff(stream) or bool(decoding.identify(stream))
    return False


def has_image_suffix(name: str) -> bool:
    suffix, readable = suffix_of(name), decoding.formats()
    return suffix in HEIF_SUFFIXES or Image.EXTENSION.get(suffix) in readable


def suffix_of(name: str) -> str:
    """In lower case. Making a `Path` of each name would double the time of a large listing."""
    return os.path.splitext(name)[1].lower()  # noqa: PTH122


@contextmanager
def opened(file: ImageFile) -> Iterator[IO[bytes]]:
    try:
        with file.open() as stream:
            yield stream
    except Image.UnidentifiedImageError as error:
        heif = suffix_of(file.name) in HEIF_SUFFIXES
        cause = "HEIC needs a plug-in: pip install pillow-heif" if heif else "it is not an image"
        raise UnreadableImageError(f"cannot read {file.name}: {cause}") from error
    except Exception as error:  # decoders raise many kinds on a damaged file
        cause = getattr(error, "strerror", None) or str(error)
        raise UnreadableImageError(f"cannot read {file.name}: {cause}") from error


def _open_regular(path: Path) -> IO[bytes]:
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
        raise ValueError("it is not an ordinary file")
    return path.open("rb")


def _of_file(stream: IO[bytes]) -> Image.Image | Deep:
    decoded = tiff.decode_tiff(stream) if decoding.is_tiff(stream) else decoding.decode(stream)
    return decoded if isinstance(decoded, Deep) else _of_memory(decoded)


def _of_memory(image: Image.Image | np.ndarray) -> Image.Image | Deep:
    if isinstance(image, np.ndarray):
        return _from_array(image)
    if not decoding.has_deep_mode(image):
        return image
    shades, info = np.asarray(_upright(image))[:, :, None], image.info
    alpha = alpha_bytes((shades != info.get("transparency", np.nan)).astype(float))
    return Deep(shades, alpha, {decoding.MORE_PAGES: info.get(decoding.MORE_PAGES)})


def _standardise(decoded: Image.Image | Deep, levels: Levels | None) -> Image.Image:
    image = decoded.as_image(levels) if isinstance(decoded, Deep) else decoded
    image = decoding.in_srgb(_upright(image))
    if image.has_transparency_data:
        return opaque(image)
    image = image.convert("L" if image.mode in ("1", "L") else "RGB")
    is_mask = not isinstance(decoded, Deep) and np.max(image.getextrema()) == 1  # type: ignore[arg-type]
    image.info = {}  # so that neither the turn nor the profile is applied twice
    return image.point(lambda value: 255 * value) if is_mask else image


def _upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` writes the other tags back, and fails on an odd one."""
    image.load()  # a TIFF turns itself here
    if (turn := _turn_of(image)) is None:
        return image
    turned = image.transpose(turn)
    turned.info = {
        key: value for key, value in image.info.items() if key in ("transparency", "icc_profile")
    }
    return turned


def _turn_of(image: Image.Image) -> Image.Transpose | None:
    with suppress(Exception):  # junk EXIF raises many kinds, and the pixels are sound
        return UPRIGHTING.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return None


def _from_array(array: np.ndarray) -> Image.Image | Deep:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if not (array.size and (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4))):
        raise InputError(
            f"an image array is (height, width[, channels]), with channels last, not {array.shape}"
        )
    if array.dtype == np.uint8:
        return Image.fromarray(array)
    white = 65535 if array.dtype.kind in "iu" else 1
    if not 0 <= array.min() <= array.max() <= white:
        raise InputError(
            f"{array.dtype} pixels must lie in [0, {white}], not [{array.min()}, {array.max()}]"
        )
    if white == 1:
        return Image.fromarray(np.rint(array * 255.0).astype(np.uint8))
    bands = np.atleast_3d(array)
    shades, alpha = np.split(bands, [3 if bands.shape[2] > 2 else 1], axis=2)
    if array.max() > 255:
        return Deep(shades, alpha_bytes(alpha), {})
    return Deep(shades, alpha.astype(np.uint8), {}, (0, 1 if array.max() == 1 else 255))
