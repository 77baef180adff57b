import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from fsl_jax import FewShotWarning, InputError, Preprocessing, load_model, open_dataset
from fsl_jax.data import on_disk
from fsl_jax.data.image_set import take
from tests.helpers import TINY, assert_close, texture, write_glyphs

NAMES = ["a", "b", "c"]


@pytest.fixture(autouse=True)
def decoded(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "decoded"))
    monkeypatch.setattr(on_disk, "LARGEST_SHARE", 0)
    return tmp_path / "decoded" / "fsl_jax"


@pytest.fixture
def folder(tmp_path):
    return write_glyphs(tmp_path / "data", NAMES, 4)


def both_ways(folder, **options):
    dataset = open_dataset(folder, **options)
    from_disk = on_disk.read_through_disk(dataset, NAMES, dataset.preprocessing)
    return from_disk, dataset.read(NAMES, dataset.preprocessing)


@pytest.mark.slow
def test_a_run_from_the_disk_is_the_run_from_memory(cli, drawings, tiny_run, decoded, tmp_path):
    status, _, err = cli("train", "relation", *TINY, "--data", drawings, "--out", tmp_path / "run")
    assert status == 0 and "decoding into" in err and len([*decoded.glob("*.pixels")]) == 3
    assert_close(load_model(tmp_path / "run").variables, load_model(tiny_run).variables, 1e-5)
    assert (tmp_path / "run" / "run.json").read_text() == (tiny_run / "run.json").read_text()


def test_images_are_decoded_once_and_anew_after_a_change_or_damage(folder, decoded, capsys):
    def decodes():
        from_disk, from_memory = both_ways(folder)
        rows = np.array([[11, 0], [3, 3]])
        np.testing.assert_array_equal(take(from_disk, rows), from_memory.images[rows])
        return "decoding into" in capsys.readouterr().err

    assert [decodes(), decodes()] == [True, False]
    os.truncate(next(decoded.glob("*.pixels")), 100)
    assert decodes()
    shutil.copyfile(folder / "b" / "0.png", folder / "a" / "0.png")
    assert decodes()


def test_a_skipped_file_is_not_skipped_in_silence_the_next_time(folder, decoded):
    (folder / "c" / "3.png").write_text("not a picture")
    with pytest.warns(FewShotWarning, match="skipped 1"):
        assert both_ways(folder, skip_unreadable=True)[0].counts.tolist() == [4, 4, 3]
    dataset = open_dataset(folder)
    with pytest.raises(InputError, match=r"3\.png"):
        on_disk.read_through_disk(dataset, NAMES, dataset.preprocessing)
    assert not list(decoded.glob("*.draft"))


def test_a_blank_image_is_warned_of_each_time(folder):
    Image.new("L", (20, 20)).save(folder / "c" / "3.png")
    dataset = open_dataset(folder)
    for _ in range(2):
        with pytest.warns(FewShotWarning, match=r"blank.*3\.png"):
            on_disk.read_through_disk(dataset, NAMES, dataset.preprocessing)


def test_a_disk_that_is_too_small_is_refused_before_decoding(folder, decoded, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=9))
    with pytest.raises(InputError, match="a larger disk"):
        both_ways(folder)
    assert not list(decoded.glob("*.pixels"))


def test_decoded_images_are_private_and_keep_to_the_caches_limit(drawings, tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("FSL_JAX_CACHE_MB", "0.015")  # two classes of 8 images of 784 bytes
    dataset, read = open_dataset(drawings), []
    for name in ("c00", "c01", "c02"):
        monkeypatch.setattr(on_disk, "_in_use", set())  # as in a run of its own
        read.append(on_disk.read_through_disk(dataset, [name], Preprocessing()))
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("*/*.pixels")] == [0o600] * 2
    assert (take(read[0], np.arange(8)) == dataset.read(["c00"], Preprocessing()).images).all()


def test_full_size_photos_in_one_folder_with_three_tables_are_reduced_once(
    tmp_path, decoded, monkeypatch, capsys
):
    (images := tmp_path / "mini" / "images").mkdir(parents=True)
    for split, kinds in {"train": [0, 1], "val": [2, 3], "test": [4, 5]}.items():
        rows = [(f"n0{kind}0000000{index}.jpg", kind, index) for kind in kinds for index in (0, 1)]
        lines = ["filename,label", *(f"{name},n0{kind}" for name, kind, _ in rows)]
        (images.parent / f"{split}.csv").write_text("\n".join(lines))
        for name, kind, index in rows:
            texture(kind, index).resize((500, 375)).save(images / name)
    dataset = open_dataset(images.parent)
    assert dataset.splits == {
        "train": ["n00", "n01"],
        "val": ["n02", "n03"],
        "test": ["n04", "n05"],
    }
    assert dataset.preprocessing.shape == (84, 84, 3)

    def decodes_to_disk():
        found = on_disk.read_once(dataset, ["n00", "n01"], dataset.preprocessing)
        assert (found.images == dataset.read(["n00", "n01"], dataset.preprocessing).images).all()
        return "decoding into" in capsys.readouterr().err

    assert not decodes_to_disk()
    monkeypatch.setattr(on_disk, "SLOW_PIXELS", 500 * 375)
    monkeypatch.setenv("FSL_JAX_CACHE_MB", "0")
    assert not decodes_to_disk() and not decoded.exists()
    monkeypatch.delenv("FSL_JAX_CACHE_MB")
    assert [decodes_to_disk(), decodes_to_disk()] == [True, False]
