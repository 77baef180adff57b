"""The decoders, kept within our limits and with none of Pillow's global settings changed."""

import io
import struct
from contextlib import suppress
from functools import cache, lru_cache
from typing import IO, Any

import numpy as np
from PIL import Image, ImageCms, JpegImagePlugin

from fsl_jax.data.images.tones import Deep

MAX_PIXELS = 256_000_000  # phone cameras reach 200 million
DRAFT_SIZE = (1024, 1024)  # a JPEG larger than this is decoded at a reduced scale
# Pillow recognises these, but cannot decode them or would run another program to do it.
NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
PNG_SIGNATURE, JPEG_SIGNATURE = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
PNG_NOTES = (b"iCCP", b"iTXt", b"tEXt", b"zTXt")
PNG_DEPTH, PNG_KIND = 24, 25  # places in the file
# Keys of an image's `info`, where only a part of its file is read.
MORE_PAGES, MORE_BANDS = "more pages", "more bands"


@cache
def formats() -> list[str]:
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    return [name for name in Image.ID if name not in NOT_PICTURES]


def identify(stream: IO[bytes]) -> Any:
    """The header only. `Image.open` has a lower limit than ours, so this goes around it."""
    start = _start_of(stream)
    if start.startswith(JPEG_SIGNATURE):  # a phone's depth map is no second page
        return JpegImagePlugin.JpegImageFile(stream)
    for factory, accepts in map(Image.OPEN.get, formats()):  # type: ignore[misc]
        stream.seek(0)
        with suppress(SyntaxError, IndexError, TypeError, struct.error):
            if accepts is None or accepts(start) is True:
                return factory(stream, "")
    raise Image.UnidentifiedImageError


def is_tiff(stream: IO[bytes]) -> bool:
    return _start_of(stream).startswith(TIFF_SIGNATURES)


def is_deep(stream: IO[bytes]) -> bool:
    """By the header only."""
    if (start := _start_of(stream)).startswith(PNG_SIGNATURE):
        return start[PNG_DEPTH] == 16
    return not start.startswith(JPEG_SIGNATURE) and has_deep_mode(identify(stream))


def has_deep_mode(image: Image.Image) -> bool:
    return image.mode.startswith(("F", "I"))


def decode(stream: IO[bytes]) -> Image.Image | Deep:
    """Any format but TIFF."""
    start = _start_of(stream)
    if not start.startswith(PNG_SIGNATURE):
        return _load(stream)
    try:
        image = _load(stream)
    except (ValueError, SyntaxError, Image.UnidentifiedImageError):
        image = _load(stream := _without_notes(stream))  # Pillow refuses pixels over a long note
    if start[PNG_DEPTH] == 16 and start[PNG_KIND]:  # colour, of which Pillow keeps the high bytes
        from imagecodecs import png_decode

        stream.seek(0)
        bands, info = png_decode(stream.read()), image.info
        info.pop("transparency", None)  # the decoder has made it a band
        shades, alpha = np.split(bands, [3 if bands.shape[2] > 2 else 1], axis=2)
        return Deep.of(shades, alpha, info)
    return image


def in_srgb(image: Image.Image) -> Image.Image:
    """By its colour profile. One that is junk, or is not for its kind of pixels, says nothing."""
    if not (profile := image.info.get("icc_profile")):
        return image
    source = (
        image.convert("RGBA" if image.has_transparency_data else "RGB")
        if image.mode == "P"
        else image
    )
    transform = _to_srgb(profile, source.mode)
    if transform is None:
        return image
    converted = transform.apply(source)
    return converted.convert("L") if image.mode == "L" else converted


@lru_cache(maxsize=8)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    with suppress(OSError, TypeError, ImageCms.PyCMSError):
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if mode in ("L", "RGB", "RGBA", "CMYK") and not _is_srgb(source):
            result = "RGBA" if mode == "RGBA" else "RGB"
            return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, result)
    return None


def _is_srgb(profile: ImageCms.ImageCmsProfile) -> bool:
    """By what it does. Converting from a near copy of sRGB would only add rounding."""
    if profile.profile.xcolor_space.strip() != "RGB":
        return False
    probe = Image.fromarray(np.random.default_rng(0).integers(32, 256, (8, 8, 3), np.uint8))
    converted = ImageCms.profileToProfile(probe, profile, ImageCms.createProfile("sRGB"))
    return bool(np.abs(np.asarray(converted, int) - np.asarray(probe)).max() <= 2)


def _start_of(stream: IO[bytes]) -> bytes:
    stream.seek(0)
    start = stream.read(32)
    stream.seek(0)
    return start


def require_within_limit(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"its {width}×{height} pixels are past the limit of {MAX_PIXELS:,}")


def _load(stream: IO[bytes]) -> Image.Image:
    image = identify(stream)
    require_within_limit(*image.size)
    image.draft(None, DRAFT_SIZE)
    image.load()
    image.info[MORE_PAGES] = getattr(image, "is_animated", False) and image.format != "PSD"
    return image


def _without_notes(stream: IO[bytes]) -> IO[bytes]:
    kept = io.BytesIO()
    stream.seek(0)
    kept.write(stream.read(len(PNG_SIGNATURE)))
    while header := stream.read(8):
        body = stream.read(int.from_bytes(header[:4]) + 4)  # with its checksum
        if header[4:] not in PNG_NOTES:
            kept.write(header + body)
    return kept
