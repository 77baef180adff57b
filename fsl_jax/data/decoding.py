"""Pillow's decoders, kept within our limits and with none of its global settings changed."""

import io
from contextlib import suppress
from functools import cache
from typing import IO, Any

import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin

from fsl_jax.data.tones import to_bytes

MAX_PIXELS = 256_000_000  # phone cameras reach 200 million
DRAFT_SIZE = (1024, 1024)  # a JPEG larger than this is decoded at a reduced scale
# Pillow recognises these, but cannot decode them or would run another program to do it.
NOT_PICTURES = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}
PNG_SIGNATURE, JPEG_SIGNATURE = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
PNG_NOTES = (b"iCCP", b"iTXt", b"tEXt", b"zTXt")
OTHER_BYTE = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B"}


@cache
def formats() -> list[str]:
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    Image.init()
    return [name for name in Image.ID if name not in NOT_PICTURES]


def identify(stream: IO[bytes]) -> Any:
    """The header only. `Image.open` refuses what cameras give, so their formats go around it."""
    stream.seek(0)
    start = stream.read(len(PNG_SIGNATURE))
    stream.seek(0)
    if start == PNG_SIGNATURE:
        return PngImagePlugin.PngImageFile(stream)
    if start.startswith(JPEG_SIGNATURE):
        return JpegImagePlugin.JpegImageFile(stream)
    return Image.open(stream, formats=formats())


def decode(stream: IO[bytes]) -> Image.Image:
    try:
        return _load(stream)
    except (ValueError, SyntaxError):
        stream.seek(0)
        if stream.read(len(PNG_SIGNATURE)) != PNG_SIGNATURE:
            raise
        return _load(_without_notes(stream))  # Pillow refuses sound pixels over a long note


def _load(stream: IO[bytes]) -> Image.Image:
    image = identify(stream)
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(
            f"its {image.width}×{image.height} pixels are past the limit of {MAX_PIXELS:,}"
        )
    image.draft(None, DRAFT_SIZE)
    deep_colour = image.mode == "RGB" and image.tile and ";16" in str(image.tile[0][3])
    image.load()
    if deep_colour and np.max(image) < 64:
        image.frombytes(to_bytes(_sixteen_bits(stream, image)).tobytes())
    return image


def _sixteen_bits(stream: IO[bytes], high: Image.Image) -> np.ndarray:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it gives the low."""

    def swapped(mode: str) -> str:
        return mode[:-4] + OTHER_BYTE[mode[-4:]]

    low = identify(stream)
    low.tile = [
        t._replace(args=swapped(t[3]) if isinstance(t[3], str) else (swapped(t[3][0]), *t[3][1:]))
        for t in low.tile
    ]
    return 256 * np.asarray(high, np.uint16) + np.asarray(low)


def _without_notes(stream: IO[bytes]) -> IO[bytes]:
    kept = io.BytesIO()
    kept.write(PNG_SIGNATURE)
    while header := stream.read(8):
        body = stream.read(int.from_bytes(header[:4]) + 4)  # with its checksum
        if header[4:] not in PNG_NOTES:
            kept.write(header + body)
    return kept
