import struct
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import ExifTags, Image, ImageOps

from fsl_jax import FewShotWarning, InputError, Preprocessing, open_dataset
from fsl_jax.data.builtin.glyphs import draw_character
from fsl_jax.data.images.opening import content_digest, open_image
from fsl_jax.data.sources.folders import find_images
from tests.helpers import write_glyphs

DRAWING = draw_character(0, 0)[0]
RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


def read(source, colour="grey", size=16):
    return Preprocessing(size, colour).apply(open_image(source)).squeeze().astype(int)


def saved(image, path, **options):
    image.save(path, **options)
    (file,) = find_images([path.parent])
    return file


@pytest.mark.parametrize("name", ["a.pgm", "a.webp", "a.JPG", "a.bmp", "a.tiff", "a.gif", "a"])
def test_any_format_is_found_and_read(name, tmp_path):
    options = {"quality": 100} if name in ("a.JPG", "a.webp") else {}
    file = saved(
        Image.fromarray(RAMP), tmp_path / name, format=None if "." in name else "PNG", **options
    )
    np.testing.assert_allclose(read(file), RAMP, atol=3)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"])
@pytest.mark.parametrize("colour", ["ink", "grey", "rgb"])
def test_colour_modes_read_alike(mode, colour, tmp_path):
    file = saved(DRAWING.convert(mode), tmp_path / "a.tiff")
    np.testing.assert_array_equal(read(file, colour), read(DRAWING, colour))


@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from(["ink", "grey", "rgb"]))
def test_any_size_and_aspect_gives_the_models_shape(height, width, colour):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    result = Preprocessing(20, colour).apply(open_image(pixels))
    assert (result.shape, result.dtype) == ((20, 20, 3 if colour == "rgb" else 1), np.uint8)


def test_a_drawing_reads_alike_whatever_its_place_scale_and_paper():
    page = Image.new("L", (250, 130), 255)
    page.paste(DRAWING, (140, 10))
    faint = DRAWING.point(lambda value: 90 + value // 3)
    for variant in (page, DRAWING.resize((192, 192)), ImageOps.invert(DRAWING), faint):
        assert np.abs(read(variant, "ink") - read(DRAWING, "ink")).mean() < 2


def test_exif_orientation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # the camera was turned clockwise
    file = saved(Image.fromarray(np.rot90(RAMP)), tmp_path / "a.jpg", exif=exif, quality=100)
    np.testing.assert_allclose(read(file), RAMP, atol=2)


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.pgm"])
def test_sixteen_bit_grey_is_scaled(name, tmp_path):
    file = saved(Image.fromarray(RAMP.astype(np.uint16) * 257), tmp_path / name)
    np.testing.assert_array_equal(read(file), RAMP)


@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_ink_on_transparency_is_ink_on_white(mode, tmp_path):
    image = Image.new(mode, DRAWING.size)
    image.putalpha(ImageOps.invert(DRAWING))
    np.testing.assert_array_equal(read(saved(image, tmp_path / "a.png")), read(DRAWING))


def test_arrays_of_any_usual_type_read_alike():
    for array in (RAMP[:, :, None], RAMP / 255, RAMP.astype(int), RAMP.astype(np.uint16) * 257):
        np.testing.assert_array_equal(read(array), RAMP)
    with pytest.raises(InputError, match=r"must lie in \[0, 1\]"):
        read(RAMP.astype(float))


def test_heic_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    (tmp_path / "IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(100))
    with pytest.raises(InputError, match=r"IMG_1\.HEIC.*pip install pillow-heif"):
        open_image(*find_images([tmp_path]))


@pytest.mark.parametrize("keep", [0, 10, 150])
def test_a_damaged_file_is_named_or_skipped_and_counted(keep, tmp_path):
    damaged = write_glyphs(tmp_path, ["a", "b"], 3) / "b" / "1.png"
    damaged.write_bytes(damaged.read_bytes()[:keep])
    with pytest.raises(InputError, match=r"b/1\.png.*skip_unreadable=True"):
        open_dataset(tmp_path).read(["a", "b"], Preprocessing())
    with pytest.warns(FewShotWarning, match="skipped 1 file"):
        images = open_dataset(tmp_path, skip_unreadable=True).read(["a", "b"], Preprocessing())
    assert images.sizes == {"a": 3, "b": 2}


@pytest.mark.parametrize("side", [17_000, 100_000])
def test_an_image_past_the_limit_is_refused_from_its_header(side, tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with pytest.raises(InputError, match="past the limit of 256,000,000"):
        open_image(tmp_path / "a.png")


@pytest.mark.filterwarnings("error")
def test_a_200_megapixel_photo_is_read(tmp_path):
    file = saved(Image.new("L", (16_320, 12_240), 77), tmp_path / "a.jpg")
    assert (read(file) == 77).all()


def test_the_same_numbers_with_another_meaning_have_another_digest():
    red, blue, clear, turned = (Image.fromarray(RAMP % 2).convert("P") for _ in range(4))
    for image in (red, clear, turned):
        image.putpalette([0, 0, 0, 255, 0, 0])
    blue.putpalette([0, 0, 0, 0, 0, 255])
    clear.info["transparency"] = 1
    turned.getexif()[ExifTags.Base.Orientation] = 6
    four_bands = [Image.new(mode, (4, 4), (1, 2, 3, 4)) for mode in ("RGBA", "CMYK")]
    images = [red, blue, clear, turned, Image.fromarray(RAMP % 2), *four_bands]
    assert len(set(map(content_digest, images))) == len(images)
    assert content_digest(red.copy()) == content_digest(red)
    assert content_digest(Image.fromarray(RAMP)) == content_digest(RAMP)
