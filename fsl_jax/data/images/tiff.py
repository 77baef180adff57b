"""The one reader of TIFF files. `tifffile` gives the numbers, and this gives them meaning."""

from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image

from fsl_jax.data.images import decoding
from fsl_jax.data.images.tones import Deep, alpha_bytes, image_of
from fsl_jax.errors import counted

# By photometric interpretation: the samples of a colour, and Pillow's name for them.
COLOURS = {
    "MINISWHITE": (1, "L"),
    "MINISBLACK": (1, "L"),
    "PALETTE": (1, "RGB"),
    "RGB": (3, "RGB"),
    "YCBCR": (3, "YCbCr"),
    "CIELAB": (3, "LAB"),
    "ICCLAB": (3, "LAB"),
    "SEPARATED": (4, "CMYK"),
}
PREMULTIPLIED = 1  # of ExtraSamples
JPEGS = (6, 7, 33007, 34892)  # compressions whose decoder turns YCbCr into RGB


def is_deep_tiff(stream: IO[bytes]) -> bool:
    """By the header only."""
    with _opened(stream) as file:
        return bool(file.pages.first.dtype.itemsize > 1)


def pixels_in_tiff(stream: IO[bytes]) -> int:
    """By the header only. A pixel of more than four bytes counts as several."""
    with _opened(stream) as file:
        page = file.pages.first
        return max(page.imagewidth * page.imagelength * page.imagedepth, page.nbytes // 4)


def decode_tiff(stream: IO[bytes]) -> Image.Image | Deep:
    with _opened(stream) as file:
        page, more_pages = file.pages.first, len(file.pages) > 1
        decoding.require_within_limit(page.imagewidth, page.imagelength * page.imagedepth)
        kind = getattr(page.photometric, "name", page.photometric)
        if kind not in COLOURS or page.samplesperpixel < COLOURS[kind][0]:
            raise ValueError(
                f"its colours are stored as {kind} in {counted(page.samplesperpixel, 'band')}, "
                "which is not supported; save it as RGB or grey"
            )
        if max(np.add(page.dataoffsets, page.databytecounts)) > file.filehandle.size:
            raise ValueError("it is cut short")  # tifffile would fill the rest with black
        planes = page.asarray(squeeze=False)[:, 0]  # (bands, height, width, bands), one of them 1
        values = np.concatenate(planes, axis=2)
        (exif := Image.Exif())[ExifTags.Base.Orientation] = int(page.tags.valueof(274, 1))
        profile, palette = page.iccprofile, page.colormap
    if values.dtype.kind == "c":
        raise ValueError("its pixels are complex numbers")

    (count, mode), bands = COLOURS[kind], values.shape[2]
    has_alpha = bands == count + 1 and any(page.extrasamples)
    count = 3 if mode == "L" and bands >= 3 else count
    shades, alpha = values[:, :, :count], values[:, :, count : count + has_alpha]
    alpha = alpha_bytes(alpha) if has_alpha else alpha.astype(np.uint8)
    info = {"exif": exif.tobytes(), "icc_profile": profile}
    info[decoding.MORE_PAGES] = more_pages or page.imagedepth > 1
    info[decoding.MORE_BANDS] = count + has_alpha < bands
    if alpha.size and page.extrasamples[0] == PREMULTIPLIED:
        shades = _divided(shades, alpha)
    if kind == "YCBCR" and page.compression in JPEGS and page.planarconfig == 1:
        mode = "RGB"

    if kind == "PALETTE":  # some programs write its 16-bit entries as bytes
        colours = (palette.T >> 8 if palette.max() > 255 else palette.T).astype(np.uint8)
        return image_of(colours[shades[:, :, 0].astype(np.intp)], alpha, info)
    if mode in ("L", "RGB") and shades.itemsize > 1:
        info["icc_profile"] = profile if bands > 1 else None  # as for deep grey in other formats
        return Deep.of(shades, alpha, info)._replace(inverted=kind == "MINISWHITE")
    shades = _as_bytes(shades, page.bitspersample)
    if mode in ("L", "RGB"):
        return image_of(255 - shades if kind == "MINISWHITE" else shades, alpha, info)
    if kind == "CIELAB":  # its a and b have a sign, where Pillow's count from 128
        shades = shades ^ np.array([0, 128, 128], np.uint8)
    image = Image.merge(mode, [Image.fromarray(shades[:, :, band]) for band in range(count)])
    image.info["icc_profile"] = info.pop("icc_profile") if mode == "CMYK" else None
    return image_of(np.asarray(decoding.in_srgb(image).convert("RGB")), alpha, info)


def _opened(stream: IO[bytes]) -> Any:
    import tifffile

    return tifffile.TiffFile(stream, name="")


def _divided(shades: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Colours that were stored multiplied by their alpha, as they were before."""
    whole = shades * (255 / np.maximum(alpha, 1))
    if shades.dtype.kind != "f":
        whole = np.rint(whole).clip(max=np.iinfo(shades.dtype).max)
    return whole.astype(shades.dtype)


def _as_bytes(samples: np.ndarray, bits: Any) -> np.ndarray:
    """On the whole scale of their type."""
    if samples.dtype == np.int8:
        return samples.view(np.uint8) ^ 128
    if samples.dtype.kind not in "bu":
        raise ValueError(f"only RGB and grey can be read from {samples.dtype} pixels")
    if isinstance(bits, tuple) or bits == 8:  # tifffile widens uneven bands, such as 5, 6 and 5
        return samples
    return (samples >> (bits - 8) if bits > 8 else samples * (255 / (2**bits - 1))).astype(np.uint8)
