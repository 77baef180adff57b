import hashlib
import io
import shutil
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from fsl_jax import InputError, Preprocessing, open_dataset
from fsl_jax.data.builtin import omniglot_archives
from fsl_jax.data.builtin.glyphs import draw_character
from fsl_jax.data.builtin.omniglot import EVALUATION
from fsl_jax.data.images import ink, paper
from fsl_jax.data.images.opening import open_image
from fsl_jax.data.sources.folders import find_images
from tests.helpers import assert_identical, finish, start

SMALL = {"images_background.zip": ["Greek", "Hebrew"], "images_evaluation.zip": ["Keble"]}
SPLITS = {"train": ["Greek/c1"], "val": ["Hebrew/c1"], "test": ["Keble/c1"]}
DRAWINGS = draw_character(0, 0)[:4]
needs_tfds = pytest.mark.usefixtures("tfds")


@pytest.fixture
def archives(tmp_path, monkeypatch):
    """Small archives in Omniglot's layout, with checksums of their own and an empty cache."""
    folder, known = tmp_path / "archives", {}
    folder.mkdir()
    for name, alphabets in SMALL.items():
        with zipfile.ZipFile(folder / name, "w") as archive:
            for alphabet in alphabets:
                for number, image in enumerate(DRAWINGS):
                    image.save(content := io.BytesIO(), "PNG")
                    archive.writestr(f"{name[:-4]}/{alphabet}/c1/{number}.png", content.getvalue())
        content = (folder / name).read_bytes()
        digest = hashlib.sha256(content).hexdigest()
        known[name] = omniglot_archives.Archive(4 * len(alphabets), len(content), digest)
    monkeypatch.setattr(omniglot_archives, "ARCHIVES", known)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("FSL_JAX_OMNIGLOT", str(folder))
    return folder


@pytest.fixture
def server(archives, monkeypatch):
    handler = partial(SimpleHTTPRequestHandler, directory=archives)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("FSL_JAX_OMNIGLOT", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


def assert_opens():
    dataset = open_dataset("omniglot")
    assert dataset.splits == SPLITS
    expected = np.stack([Preprocessing().apply(image) for image in DRAWINGS])
    assert_identical(dataset.read(SPLITS["test"], Preprocessing()).images, expected)


@needs_tfds
def test_tfds_downloads_prepares_and_serves_once(server, tmp_path, monkeypatch):
    assert_opens()
    assert list(tmp_path.glob("tfds/**/fsl_jax_omniglot/*/*array_record*"))
    monkeypatch.setenv("FSL_JAX_OMNIGLOT", "http://127.0.0.1:1/")
    monkeypatch.setattr(Image, "open", None)
    assert_opens()


@needs_tfds
@pytest.mark.parametrize("spoil", [lambda _: b"<html>Sign in</html>", lambda zip: zip[:500]])
def test_a_bad_download_is_not_cached_and_the_next_try_works(server, archives, tmp_path, spoil):
    path = archives / "images_evaluation.zip"
    good = path.read_bytes()
    path.write_bytes(spoil(good))
    with pytest.raises(InputError, match=r"images_evaluation\.zip has the wrong checksum"):
        open_dataset("omniglot")
    assert not list(tmp_path.glob("tfds/**/*evaluation*"))
    path.write_bytes(good)
    assert_opens()


def test_local_archives_need_no_tfds(archives, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    monkeypatch.setitem(sys.modules, "fsl_jax.data.builtin.tfds_bridge", None)
    assert_opens()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda zip: zip[:500], "nor a sound zip"),
        (lambda zip: zip[:100] + b"spoilt" + zip[106:], "is damaged: Bad CRC"),
        (lambda zip: zip.replace(b"3.png", b"3.txt"), "holds 3 drawings, not 4"),
    ],
)
def test_a_damaged_archive_is_refused_before_training(archives, refusal, tmp_path, spoil, cause):
    path = archives / "images_evaluation.zip"
    path.write_bytes(spoil(path.read_bytes()))
    message = refusal("train", "relation", "--out", tmp_path / "run")
    assert str(path) in message and cause in message
    assert not (tmp_path / "run").exists()


def test_a_damaged_cache_is_made_again(archives, tmp_path):
    assert_opens()
    (cache,) = tmp_path.glob("tfds/fsl_jax/*.pixels")
    cache.write_bytes(cache.read_bytes()[:-9])
    assert_opens()


@pytest.mark.slow
def test_two_runs_that_start_together_on_an_empty_cache_both_succeed(archives):
    code = f"""
from fsl_jax.data.builtin import omniglot_archives
from fsl_jax.data.builtin.omniglot_archives import Archive
from fsl_jax.data.open_dataset import open_dataset
omniglot_archives.ARCHIVES = {omniglot_archives.ARCHIVES!r}
print(sum(open_dataset("omniglot").sizes.values()))
"""
    assert list(map(finish, [start("-c", code), start("-c", code)])) == ["12\n"] * 2


@pytest.mark.slow
def test_the_split_is_that_of_vinyals_et_al(omniglot):
    dataset = open_dataset("omniglot")
    assert [len(dataset.splits[split]) for split in SPLITS] == [1028, 172, 423]
    assert set(dataset.sizes.values()) == {20}
    for split, names in dataset.splits.items():
        listed = (omniglot / "splits" / f"vinyals_{split}.txt").read_text().split()
        assert set(names) == {line.rpartition("/")[0] for line in listed}


@pytest.mark.slow
def test_clean_drawings_keep_the_pixels_that_stored_models_were_trained_on(omniglot):
    """None of them may be taken for a photo of paper."""
    for name in SMALL:
        for file in find_images([omniglot / name]):
            grey = ink.reduced(open_image(file))
            assert not paper.is_uneven(grey, 1 - grey / 255), file.name


@pytest.mark.slow
def test_the_background_split_tests_on_the_evaluation_archive_alone(omniglot):
    with zipfile.ZipFile(omniglot / "images_evaluation.zip") as archive:
        alphabets = {name.split("/")[1] for name in archive.namelist() if name.endswith(".png")}
    assert alphabets == EVALUATION
    assert len(open_dataset("omniglot-background").splits["test"]) == 659


def test_a_missing_archive_says_how_to_supply_it(archives):
    shutil.rmtree(archives)
    with pytest.raises(InputError, match="set FSL_JAX_OMNIGLOT to"):
        open_dataset("omniglot")


def test_each_width_and_framing_gets_its_own_pixels_from_the_cache(archives):
    dataset = open_dataset("omniglot")
    wide = [Preprocessing(16, "grey", framing, width=32) for framing in ("stretch", "pad")]
    for preprocessing in 2 * [Preprocessing(16, "grey"), *wide]:
        expected = np.stack([preprocessing.apply(image) for image in DRAWINGS])
        assert_identical(dataset.read(SPLITS["test"], preprocessing).images, expected)
