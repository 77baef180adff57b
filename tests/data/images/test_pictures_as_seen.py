"""However a picture is stored or lit, it reads as a person sees it."""

import io
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings, strategies as st
from PIL import Image, ImageCms, ImageFile, PngImagePlugin
from scipy import ndimage

from experiments.paper import FAULTS, photographed
from fsl_jax import Classifier, FewShotWarning, InputError, Preprocessing, load_model
from fsl_jax.data.images import decoding
from fsl_jax.data.images.opening import open_image
from fsl_jax.data.sources.support import find_support
from fsl_jax.labelling import choose_model, embed_images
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


@pytest.mark.parametrize("faults", [set(), *({fault} for fault in FAULTS), set(FAULTS)])
def test_drawings_on_paper_are_drawings_with_the_same_label(classifier, faults):
    """One photo in some dozens passes for no drawing, which the others outvote."""
    photos = [photographed(MOON, np.random.default_rng(seed), faults) for seed in range(5)]
    assert {each.label for each in classifier.predict(photos)} == {"moon"}
    assert choose_model(photos) == "omniglot"


@pytest.mark.parametrize(("table", "metal"), [(80, 220), (190, 70)])
def test_a_part_with_its_shadow_on_a_plain_table_is_a_photo(table, metal):
    y, x = np.indices((240, 240)) - 120
    washer = np.abs(np.hypot(x, y) - 52) < 22
    shadow = ndimage.gaussian_filter(np.roll(washer, (5, 4), (0, 1)) * 0.6, 4)
    grey = np.where(washer, metal + x / 5, (table + x / 15) * (1 - shadow)) + 2 * noise(240, 240)
    assert choose_model(grey.astype(np.uint8)) == "dinov2-small+siglip-base"


def test_the_awkward_files(classifier, real_data):
    files = sorted(set((real_data / "awkward").iterdir()) - {real_data / "awkward" / "layouts.zip"})
    steel = open_image(find_support(real_data / "photos" / "steel.zip")["scratches"][20])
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


@pytest.mark.parametrize("framing", ["auto", "pad", "stretch"])
def test_a_long_photo_is_seen_whole_unless_it_is_cropped_on_request(framing):
    long = Image.new("RGB", (144, 48), "black")
    long.paste(texture(2, 0))
    assert Preprocessing(48, "rgb", framing).apply(long)[24, :15].min(axis=0).max() > 0


def test_channels_first_and_floats_are_named(classifier):
    with pytest.raises(InputError, match="channels first"):
        classifier.predict(np.zeros((3, 40, 40), np.uint8))
    with pytest.raises(InputError, match="must be uint8 from 0 to 255"):
        load_model().embed(np.full((1, 32, 32, 1), 0.5))


def as_tiff(values, **options):
    tifffile.imwrite(content := io.BytesIO(), values, **options)
    return content.getvalue()


COLOUR = np.asarray(texture(3, 0)) | np.eye(48, dtype=np.uint8)[:, :, None] * 255
TWELVE_BITS = np.rint(COLOUR / 255 * 4095).astype(np.uint16)


@pytest.mark.parametrize("alpha", [None, 4095, 65535])
@pytest.mark.parametrize(
    "write",
    [
        partial(as_tiff, photometric="rgb"),
        partial(as_tiff, photometric="rgb", compression="lzw", byteorder=">"),
        lambda values: as_tiff(values.transpose(2, 0, 1), photometric="rgb", planarconfig=2),
        imagecodecs.png_encode,
    ],
)
def test_deep_colour_keeps_its_pixels_with_or_without_an_opaque_alpha(write, alpha):
    bands = [TWELVE_BITS] if alpha is None else [TWELVE_BITS, np.full((48, 48), alpha, np.uint16)]
    np.testing.assert_allclose(open_image(write(np.dstack(bands))), COLOUR, atol=1)


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (as_tiff(np.dstack([COLOUR, COLOUR]), photometric="minisblack", planarconfig=1), "bands"),
        (as_tiff(np.stack([COLOUR, 0 * COLOUR]), photometric="rgb"), "first page"),
        (as_tiff(np.stack([TWELVE_BITS] * 2), photometric="rgb"), "first page"),
    ],
    ids=["bands", "pages", "deep pages"],
)
def test_a_file_that_is_read_in_part_is_named(backbone, tmp_path, content, told):
    (tmp_path / "scan.tif").write_bytes(content)
    np.testing.assert_allclose(open_image(content), COLOUR, atol=1)
    for _ in ("computed", "cached"):
        with pytest.warns(FewShotWarning, match=rf"{told}.*scan\.tif"):
            embed_images(tmp_path / "scan.tif", backbone)


def test_every_format_has_our_limit_and_not_pillows(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    files = [encoded(Image.fromarray(COLOUR), kind) for kind in ("TIFF", "BMP", "PNG", "PPM")]
    for content in files:
        np.testing.assert_array_equal(open_image(content), COLOUR)
    monkeypatch.setattr(decoding, "MAX_PIXELS", 2000)
    for content in files:
        with pytest.raises(InputError, match="past the limit of 2,000"):
            open_image(content)


def test_a_colour_profile_is_applied_and_srgb_changes_nothing():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    for profile, expected in [(srgb, COLOUR), (swapped, COLOUR[:, :, ::-1]), (b"junk", COLOUR)]:
        image = open_image(encoded(Image.fromarray(COLOUR), "PNG", icc_profile=profile))
        np.testing.assert_allclose(open_image(image), expected, atol=profile is swapped)
