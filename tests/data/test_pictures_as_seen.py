"""However a picture is stored or lit, it reads as a person sees it."""

import io
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile, PngImagePlugin
from scipy import ndimage

from experiments.paper import FAULTS, photographed
from fsl_jax import Classifier, FewShotWarning, InputError, Preprocessing, load_model
from fsl_jax.data.folders import find_classes
from fsl_jax.data.images import open_image
from fsl_jax.labelling import choose_model
from tests.helpers import SKETCHES, noise, texture

MOON = Image.open(SKETCHES / "new" / "a.png").convert("L")
pytestmark = pytest.mark.filterwarnings("error::fsl_jax.FewShotWarning")


@pytest.fixture(scope="module")
def classifier():
    return Classifier.from_examples(SKETCHES / "examples")


def encoded(image, kind, **options):
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


@st.composite
def deep(draw, grey):
    """`grey` in a deeper file, on one of the scales that people use."""
    dtype, kind, scales = draw(
        st.sampled_from(
            [
                (np.uint16, "PNG", [(0, 255), (0, 1023), (0, 4095), (0, 65535)]),
                (np.uint16, "TIFF", [(0, 255), (0, 4095), (0, 16383), (30000, 31000)]),
                (np.int32, "TIFF", [(0, 255), (-1024, 3071), (0, 2**30)]),
                (np.float32, "TIFF", [(0, 1), (0, 255), (-1, 1), (0, 1e-6), (-3e9, 5e12)]),
            ]
        )
    )
    low, high = draw(st.sampled_from(scales))
    return encoded(
        Image.fromarray((low + np.asarray(grey) / 255 * (high - low)).astype(dtype)), kind
    )


@st.composite
def on_transparency(draw):
    shade, ink = draw(st.sampled_from([0, 90, 255])), 255 - np.asarray(MOON)
    layers = [np.full_like(ink, shade)] * draw(st.sampled_from([1, 3]))
    kind = draw(st.sampled_from(["PNG", "TIFF", "WEBP"]))
    return encoded(Image.fromarray(np.dstack([*layers, ink])), kind)


@st.composite
def in_a_mode(draw):
    kinds = {
        "1": "PNG BMP TIFF",
        "P": "PNG GIF",
        "L": "JPEG PPM",
        "RGB": "WEBP",
        "CMYK": "JPEG TIFF",
    }
    mode = draw(st.sampled_from(sorted(kinds)))
    return encoded(MOON.convert(mode), draw(st.sampled_from(kinds[mode].split())))


@st.composite
def as_a_mask(draw):
    mask = (np.asarray(MOON) < 128).astype(draw(st.sampled_from([np.uint8, np.uint16, np.float32])))
    return encoded(Image.fromarray(mask), "TIFF")


@settings(max_examples=60)
@given(deep(MOON) | on_transparency() | in_a_mode() | as_a_mask())
def test_a_drawing_has_one_label_in_any_mode_depth_and_format(classifier, content):
    (answer,) = classifier.predict(content)
    assert answer.label == "moon" and answer.score > 0.99


RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


@settings(max_examples=40)
@given(deep(RAMP))
def test_a_photo_keeps_its_tones_at_any_depth(content):
    np.testing.assert_allclose(np.asarray(open_image(content)), RAMP, atol=1)


@given(st.integers(0, 999), st.sets(st.sampled_from(FAULTS)))
def test_a_drawing_on_paper_is_a_drawing_with_the_same_label(classifier, seed, faults):
    photo = photographed(MOON, np.random.default_rng(seed), faults)
    assert (classifier.predict(photo)[0].label, choose_model(photo)) == ("moon", "omniglot")


@pytest.mark.parametrize(("table", "metal"), [(80, 220), (190, 70)])
def test_a_part_with_its_shadow_on_a_plain_table_is_a_photo(table, metal):
    y, x = np.indices((240, 240)) - 120
    washer = np.abs(np.hypot(x, y) - 52) < 22
    shadow = ndimage.gaussian_filter(np.roll(washer, (5, 4), (0, 1)) * 0.6, 4)
    grey = np.where(washer, metal + x / 5, (table + x / 15) * (1 - shadow)) + 2 * noise(240, 240)
    assert choose_model(grey.astype(np.uint8)) == "dinov2-small"


def test_the_awkward_files(classifier, real_data):
    files = sorted((real_data / "awkward").iterdir())
    steel = open_image(find_classes(real_data / "photos" / "steel.zip")["scratches"][20])
    for file in files:
        if "steel" in file.name:
            np.testing.assert_allclose(
                np.asarray(open_image(file)), np.asarray(steel.convert("L")), atol=1
            )
        else:
            assert classifier.predict(file)[0].label == "moon", file
    assert len(files) == 11


def test_sixteen_bit_grey_with_a_transparent_value(classifier):
    values = np.where(np.asarray(MOON) < 128, 0, 7).astype(np.uint16)
    content = encoded(Image.fromarray(values), "PNG", transparency=7)
    assert classifier.predict(content)[0].label == "moon"


def test_junk_and_huge_metadata_spoil_nothing_and_change_no_global_setting():
    notes, exif = PngImagePlugin.PngInfo(), Image.Exif()
    notes.add_itxt("XML:com.adobe.xmp", "x" * 5_000_000, zip=True)
    exif[274] = 3
    files = [
        encoded(MOON, "PNG", pnginfo=notes),
        encoded(MOON, "PNG", icc_profile=bytes(5_000_000)),
        encoded(MOON.rotate(180), "PNG", pnginfo=notes, exif=exif),
        encoded(MOON, "PNG", exif=b"Exif\0\0junk"),
    ]

    def global_settings():
        limits = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK
        return *limits, ImageFile.LOAD_TRUNCATED_IMAGES, list(warnings.filters)

    before = global_settings()
    with ThreadPoolExecutor(4) as threads:
        for image, during in threads.map(lambda f: (open_image(f), global_settings()), files * 3):
            assert (image.tobytes(), during) == (MOON.tobytes(), before)


def test_a_blank_is_named(classifier, tmp_path):
    Image.new("RGB", (50, 50), "grey").save(tmp_path / "empty.png")
    for _ in ("computed", "cached"):
        with pytest.warns(FewShotWarning, match=r"blank.*empty\.png"):
            classifier.predict(tmp_path / "empty.png")


@pytest.mark.parametrize("framing", ["pad", "stretch"])
@pytest.mark.slow
def test_a_long_photo_is_kept_whole_by_the_flag_that_the_warning_names(
    cli, backbone, photos, tmp_path, framing
):
    long = Image.new("RGB", (144, 48), "black")
    long.paste(texture(2, 0))
    long.save(tmp_path / "long.png")
    job = ["predict", "--support", photos / "examples", tmp_path / "long.png", "--model", backbone]
    assert f"--framing {framing}" in cli(*job)[2]
    assert "cropped" not in cli(*job, "--framing", framing)[2]
    assert Preprocessing(48, "rgb", framing).apply(long)[24, :15].min(axis=0).max() > 0


def test_channels_first_and_floats_are_named(classifier):
    with pytest.raises(InputError, match="channels first"):
        classifier.predict(np.zeros((3, 40, 40), np.uint8))
    with pytest.raises(InputError, match="must be uint8 from 0 to 255"):
        load_model().embed(np.full((1, 32, 32, 1), 0.5))
