"""Every TIFF gives the picture that a viewer shows, or an error that names the cause."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

from fsl_jax import InputError
from fsl_jax.data.images.opening import ImageFile, is_image, open_image
from tests.helpers import texture

GREY = np.arange(256, dtype=np.uint8).reshape(8, 32)
DEEP, COLOUR = GREY * np.uint16(256) + np.uint16(128), texture(3, 0, (48, 32))
ALPHA = np.where(np.indices(GREY.shape)[1] < 16, 255, 128).astype(np.uint8)


def as_tiff(values, **options):
    tifffile.imwrite(content := io.BytesIO(), values, **options)
    return content.getvalue()


def by_pillow(image, **options):
    image.save(content := io.BytesIO(), "TIFF", **options)
    return content.getvalue()


UNUSUAL = {
    "white is 0, 16 bits": as_tiff(65535 - DEEP, photometric="miniswhite"),
    "white is 0, floats": as_tiff(np.float32(1 - GREY / 255), photometric="miniswhite"),
    "big-endian floats": as_tiff(np.float32(GREY / 255), byteorder=">", compression="zlib"),
    "big-endian signed": as_tiff(np.int16(GREY) * 16, byteorder=">", compression="lzw"),
    "big-endian BigTIFF": as_tiff(GREY, byteorder=">", bigtiff=True),
    "signed bytes": as_tiff((GREY - 128.0).astype(np.int8)),
    "float16": as_tiff(np.float16(GREY / 255)),
    "wide float16": as_tiff(np.float16((GREY - 127.5) * 500)),
    "float64": as_tiff(GREY / 255),
    "4 bits": as_tiff(GREY // 17, bitspersample=4),
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_a_ramp_is_a_ramp_however_it_is_stored(name):
    expected = GREY // 17 * 17 if name == "4 bits" else GREY
    np.testing.assert_allclose(open_image(UNUSUAL[name]), expected, atol=1)
    assert is_image(ImageFile.in_memory("no suffix", UNUSUAL[name]))


@pytest.mark.parametrize("kind", ["cielab", "icclab"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_lab_colours_are_the_published_ones(kind, dtype):
    colours = [[200, 60, 60], [60, 160, 80], [70, 90, 200], [119, 119, 119]]
    lab = np.array([[47.6, 56.1, 32.9], [58.7, -42.9, 32.4], [41.3, 20.3, -59.7], [50, 0, 0]])
    stored = np.rint(lab * [2.55, 1, 1] + [0, 128, 128] * np.array(kind == "icclab")).astype(int)
    stored = (stored * (256 if dtype == np.uint16 else 1)).astype(dtype)
    np.testing.assert_allclose(
        open_image(as_tiff(stored[None], photometric=kind)), [colours], atol=4
    )


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1)])
def test_premultiplied_colours_look_like_plain_ones(bands, dtype, white):
    stored = np.dstack([GREY / 255 * ALPHA] * bands + [ALPHA]) / 255 * white
    stored = (stored if white == 1 else np.rint(stored)).astype(dtype)
    kind = "rgb" if bands == 3 else "minisblack"
    image = open_image(as_tiff(stored, photometric=kind, extrasamples=["assocalpha"]))
    np.testing.assert_allclose(image.convert("L"), GREY / 255 * ALPHA + 255 - ALPHA, atol=2)


ORDINARY = [
    *(("1", each) for each in ("raw", "group3", "group4", "tiff_ccitt", "packbits")),
    *((mode, "jpeg") for mode in ("L", "RGB", "YCbCr", "CMYK")),
    *((mode, "tiff_lzw") for mode in ("L", "LA", "P", "PA", "RGB", "RGBA", "CMYK")),
]


@pytest.mark.parametrize(("mode", "compression"), ORDINARY)
@pytest.mark.parametrize("orientation", [1, 6, 7])
def test_an_ordinary_file_has_the_pixels_that_libtiff_gives(mode, compression, orientation):
    image = COLOUR.convert("P").convert(mode) if mode == "PA" else COLOUR.convert(mode)
    content = by_pillow(image, compression=compression, tiffinfo={274: orientation})
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB")
    np.testing.assert_array_equal(open_image(content).convert("RGB"), expected)


def test_a_fax_whose_zero_is_white_and_whose_bits_run_backwards():
    page = COLOUR.convert("1")
    content = by_pillow(page, compression="group4", tiffinfo={262: 0, 266: 2})
    np.testing.assert_array_equal(open_image(content), page.convert("L"))


def test_plain_ycbcr_and_a_colour_profile():
    content = by_pillow(COLOUR.convert("YCbCr"), compression="tiff_lzw")
    np.testing.assert_allclose(np.asarray(open_image(content), int), COLOUR, atol=3)
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    image = open_image(by_pillow(COLOUR, icc_profile=swapped))
    np.testing.assert_allclose(np.asarray(image, int)[:, :, ::-1], COLOUR, atol=1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (as_tiff(GREY, photometric="cfa"), "stored as CFA"),
        (as_tiff(np.complex64(GREY)), "complex numbers"),
        (as_tiff(np.ones((4, 4, 4), np.float32), photometric="separated"), "float32 pixels"),
        (as_tiff(DEEP)[:-99], "cannot read"),
        (as_tiff(np.asarray(COLOUR), compression="lzw")[:-999], "cut short"),
    ],
    ids=["mosaic", "complex", "float inks", "cut short", "compressed and cut short"],
)
def test_what_cannot_be_shown_is_refused_by_name(content, cause):
    with pytest.raises(InputError, match=cause):
        open_image(content)
