import os
import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

from fsl_jax import FewShotWarning, InputError, Preprocessing, open_dataset
from fsl_jax.data import image_set
from fsl_jax.data.dataset import split_classes
from fsl_jax.data.sources import trees
from fsl_jax.data.sources.folders import find_images
from fsl_jax.data.sources.support import find_support
from tests.helpers import finish, start, write_glyphs

NAMES = [
    "a b",
    "x,y",
    "żółw",
    "猫",
]  # Python 3.14 would not zip "café" as UTF-8


def contents(path):
    dataset = open_dataset(path)
    images = dataset.read(list(dataset.sizes), Preprocessing())
    return images.sizes, images.images.tobytes()


@pytest.fixture
def clean(tmp_path):
    return write_glyphs(tmp_path / "clean", NAMES, 3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("packing", ["folder", "zip", "wrapped zip"])
def test_litter_and_packing_change_nothing(clean, tmp_path, packing):
    data = shutil.copytree(clean, tmp_path / "outer" / "data")
    picture = (clean / "a b" / "0.png").read_bytes()
    for name in ["__MACOSX/猫/0.png", ".ipynb_checkpoints/0.png", "猫/.ipynb_checkpoints/0.png"]:
        (data / name).parent.mkdir(parents=True)
        (data / name).write_bytes(picture)
    for name in [".DS_Store", "notes.txt", "猫/Thumbs.db", "猫/._0.jpg", "猫/notes.txt"]:
        (data / name).write_text("not a picture")
    if packing != "folder":
        root = data.parent if packing == "wrapped zip" else data
        data = shutil.make_archive(tmp_path / "data", "zip", root)
    assert contents(data) == contents(clean)
    assert contents(data)[0] == dict.fromkeys(NAMES, 3)


def test_an_empty_class_is_named_and_shifts_no_label(clean):
    before = contents(clean)
    (clean / "b-empty").mkdir()
    with pytest.warns(FewShotWarning, match="empty class folders .* b-empty"):
        assert contents(clean) == before


def test_classes_of_unequal_size_keep_all_their_images(clean):
    write_glyphs(clean, NAMES[:1], 9)
    assert contents(clean)[0] == dict.fromkeys(NAMES, 3) | {"a b": 9}


def test_images_outside_the_classes_are_named(clean):
    Image.new("L", (4, 4)).save(clean / "loose.png")
    with pytest.warns(FewShotWarning, match=r"outside the class folders .*loose\.png"):
        assert sorted(find_support(clean)) == sorted(NAMES)


def test_a_class_named_train_is_not_a_split(tmp_path):
    assert list(find_support(write_glyphs(tmp_path, ["bus", "train"], 1))) == ["bus", "train"]


def test_the_folders_own_splits_are_kept_and_a_missing_one_comes_from_training(tmp_path):
    write_glyphs(tmp_path / "Train", list("abcdef"), 1)
    write_glyphs(tmp_path / "test", list("yz"), 1)
    splits = split_classes(open_dataset(tmp_path), way=2, seed=0)
    assert (splits["test"], len(splits["val"])) == (["y", "z"], 2)
    assert sorted(splits["train"] + splits["val"]) == list("abcdef")


def test_splits_are_disjoint_and_follow_the_seed(drawings):
    first, second = (split_classes(open_dataset(drawings), 3, seed) for seed in (0, 1))
    on_disk = sorted(path.name for path in drawings.iterdir())
    assert sorted(name for names in first.values() for name in names) == on_disk
    assert first != second


def test_the_listing_order_changes_nothing(clean, monkeypatch):
    before, scandir = contents(clean), os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: list(scandir(path))[::-1])
    assert contents(clean) == before


@pytest.mark.slow
def test_the_hash_seed_changes_no_split_or_episode(drawings):
    code = f"""
from fsl_jax import open_dataset
from fsl_jax.data.dataset import split_classes
from fsl_jax.episodes import EpisodeShape
from fsl_jax.evaluation.draws import draw_episodes
data = open_dataset({str(drawings)!r})
images = data.read(split_classes(data, 3, 0)["train"], data.preprocessing)
print(images.names, images.images[draw_episodes(images, EpisodeShape(3, 1, 1), 5, 0).indices].sum())
"""
    first, second = map(finish, [start("-c", code, PYTHONHASHSEED=seed) for seed in "12"])
    assert first == second and "c0" in first


def test_a_zip_past_the_limit_is_refused_before_any_image_is_opened(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "big.zip", "w") as archive:
        archive.writestr("a/0.png", b"")
        archive.infolist()[0].file_size = trees.MAX_MEMBER_BYTES + 1  # only the index says so
    monkeypatch.setattr(Image, "open", None)
    with pytest.raises(InputError, match=r"unpacks to 2\.0 GiB; the limits are"):
        find_images([tmp_path / "big.zip"])


def test_a_data_set_too_large_for_memory_is_refused_before_it_is_decoded(clean, monkeypatch):
    dataset = open_dataset(clean)
    monkeypatch.setattr(image_set, "allowed_bytes", lambda: 10**7)
    monkeypatch.setattr(Image, "open", None)
    with pytest.raises(
        InputError, match=r"12 images .* need 38 MB.* lower the preprocessing's size"
    ):
        dataset.read(NAMES, Preprocessing(1024, "rgb"))


def test_a_link_to_a_folder_above_is_refused(clean):
    (clean / "猫" / "loop").symlink_to(clean)
    with pytest.raises(InputError, match="link to a folder above"):
        find_support(clean)


def test_preprocessing_is_chosen_from_the_pictures(clean, tmp_path):
    assert open_dataset(clean).preprocessing == Preprocessing(28, "ink")
    (tmp_path / "photos" / "a").mkdir(parents=True)
    pixels = np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "photos" / "a" / "0.jpg")
    assert open_dataset(tmp_path / "photos").preprocessing == Preprocessing(84, "rgb")
