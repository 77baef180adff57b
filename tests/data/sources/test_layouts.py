"""One data set in each of the forms that benchmarks are distributed in."""

import dataclasses
import io
import json
import pickle
import shutil
from pathlib import PureWindowsPath

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from fsl_jax import FewShotWarning, InputError, Preprocessing, open_dataset
from fsl_jax.data.sources import layouts
from fsl_jax.data.sources.support import find_support
from fsl_jax.data.sources.trees import read_tree
from tests.helpers import texture, write_textures

SPLITS = {"train": ["a", "b", "c"], "val": ["d", "e"], "test": ["f", "g"]}
SMALL = Preprocessing(8, "rgb")


def picture(name, index):
    return texture("abcdefg".index(name), index, (8, 8))


def save(name, index, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture(name, index).save(path)


def mini_imagenet(root, split, rows):
    for name, index in rows:
        save(name, index, root / "images" / f"{name}{index}.png")
    lines = [f"{name}{index}.png,{name}" for name, index in rows]
    (root / f"{split}.csv").write_text("\n".join(["filename,label", *lines]))


def base_and_novel(root, split, rows):
    folder = root / {"train": "base", "test": "novel"}.get(split, split)
    for name, index in rows:
        save(name, index, folder / name / f"{index}.png")


def metadata(root, split, rows):
    for name, index in rows:
        save(name, index, root / split / f"{name}{index}.png")
    lines = [f"{name}{index}.png,{name}" for name, index in rows]
    (root / split / "metadata.csv").write_text("\n".join(["file_name,label", *lines]))


def split_folder(root, split, rows):
    mini_imagenet(root, split, rows)
    (root / "split").mkdir(exist_ok=True)
    (root / f"{split}.csv").rename(root / "split" / f"{split.replace('val', 'dev')}.csv")


def flat(root, split, rows):
    for name, index in rows:
        save(name, index, root / split / f"{name}{index}.png")
    return [{"file_name": f"{name}{index}.png", "label": name} for name, index in rows]


def as_lines(root, split, rows):
    lines = "".join(json.dumps(row) + "\n" for row in flat(root, split, rows))
    (root / split / "metadata.jsonl").write_text(lines)


def as_parquet(root, split, rows):
    table = pa.Table.from_pylist(flat(root, split, rows))
    parquet.write_table(table, root / split / "metadata.parquet")


def roboflow(root, split, rows):
    split = split.replace("val", "valid")
    lines = [
        ", ".join([row["file_name"], *(str(int(name == row["label"])) for name in "abcdefg")])
        for row in flat(root, split, rows)
    ]
    (root / split / "_classes.csv").write_text("\n".join(["filename, a, b, c, d, e, f, g", *lines]))


def hugging_face(root, split, rows):
    def cell(name, index):
        picture(name, index).save(content := io.BytesIO(), "PNG")
        return {"bytes": content.getvalue(), "path": None}

    about = {"info": {"features": {"label": {"names": list("gfedcba"), "_type": "ClassLabel"}}}}
    columns = {"image": [cell(*r) for r in rows], "label": ["gfedcba".index(n) for n, _ in rows]}
    (root / "data").mkdir(exist_ok=True)
    table = pa.table(columns, metadata={"huggingface": json.dumps(about)})
    parquet.write_table(
        table, root / "data" / f"{split.replace('val', 'validation')}-00000-of-00001.parquet"
    )


def arrays(root, split, rows):
    images = np.stack([picture(*row) for row in rows])
    np.savez(root / f"mini_{split}.npz", images=images, labels=[name for name, _ in rows])


def written(layout, root, splits=SPLITS):
    root.mkdir()
    for split, names in splits.items():
        layout(root, split, [(name, index) for index in range(2) for name in names])
    return root


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "layout",
    [
        mini_imagenet,
        split_folder,
        base_and_novel,
        metadata,
        as_lines,
        as_parquet,
        roboflow,
        hugging_face,
        arrays,
    ],
)
def test_each_layout_gives_the_same_splits_and_pixels(tmp_path, layout, zipped):
    data = written(layout, tmp_path / "set")
    dataset = open_dataset(shutil.make_archive(data, "zip", tmp_path, "set") if zipped else data)
    assert dataset.splits == SPLITS
    expected = np.stack([picture(name, index) for name in "ga" for index in range(2)])
    np.testing.assert_array_equal(dataset.read(["g", "a"], SMALL).images, expected)


def test_one_file_is_a_data_set_and_a_described_folder_a_support_set(tmp_path):
    data = written(arrays, tmp_path / "arrays")
    assert open_dataset(data / "mini_val.npz").splits == {"all": ["d", "e"]}
    assert list(find_support(written(metadata, tmp_path / "described") / "test")) == ["f", "g"]


def test_splits_that_share_classes_are_joined(tmp_path):
    data = written(hugging_face, tmp_path / "set", {"train": "ab", "test": "ab"})
    with pytest.warns(FewShotWarning, match="share classes"):
        assert open_dataset(data).sizes == {"a": 4, "b": 4}


def test_a_table_of_something_else_leaves_the_class_folders_alone(tmp_path):
    write_textures(tmp_path, "ab", 1)
    (tmp_path / "train.csv").write_text("notes")
    assert open_dataset(tmp_path).splits == {"all": ["a", "b"]}


def test_classes_that_each_split_numbers_anew_are_refused(tmp_path):
    for split, count in {"train": 3, "test": 2}.items():
        np.savez(tmp_path / split, x=np.zeros((count, 8, 8), np.uint8), y=np.arange(count))
    with pytest.raises(InputError, match="numbers its classes anew"):
        open_dataset(tmp_path)


def test_a_table_wins_over_folders_and_two_readings_are_named(tmp_path):
    write_textures(tmp_path, ["day1", "day2"], 2)
    rows = "".join(f"day{day}/{n}.png,{'xy'[n]}\n" for day in (1, 2) for n in (0, 1))
    (tmp_path / "notes.csv").write_text("file_name,label\n" + rows)
    assert open_dataset(tmp_path).sizes == {"x": 2, "y": 2}
    (tmp_path / "notes.csv").write_text("file_name,breed\n" + rows)
    with pytest.raises(InputError, match="the folders, or the column breed"):
        find_support(tmp_path)
    (tmp_path / "notes.csv").write_text("path,label\nday1/0.png,day2\n")
    assert open_dataset(tmp_path).sizes == {"day1": 1, "day2": 3}


def test_nested_classes_can_go_by_their_leaves(tmp_path):
    write_textures(tmp_path, ["Fruit/Apple/Gala", "Fruit/Pear", "Leek"], 1)
    with pytest.warns(FewShotWarning, match="leaf_classes=True"):
        assert list(find_support(tmp_path)) == ["Fruit", "Leek"]
    found = open_dataset(tmp_path, leaf_classes=True).sizes
    assert list(found) == ["Fruit/Apple/Gala", "Fruit/Pear", "Leek"]


def test_two_parquet_subsets_are_kept_apart(tmp_path):
    for name in ("digits", "letters"):
        written(hugging_face, tmp_path / name)
    with pytest.raises(InputError, match=r"digits.*letters.*different data sets"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("lacking", [0, 1, 2])
def test_numbered_classes_that_one_split_lacks_are_read(tmp_path, lacking):
    write_textures(tmp_path, ["images"], 6)
    for split, first in {"train": 0, "test": 3}.items():
        rows = [f"{first + n}.png,{n}" for n in range(3) if split == "train" or n != lacking]
        (tmp_path / f"{split}.csv").write_text("\n".join(["filename,label", *rows]))
    with pytest.warns(FewShotWarning):
        assert sum(open_dataset(tmp_path).sizes.values()) == 5


def test_windows_names_decide_nothing(monkeypatch, tmp_path):
    """The same tree, with the names that Windows would give it under a folder called test."""
    tree = read_tree(written(metadata, tmp_path / "set"))

    def renamed(file):
        path = PureWindowsPath("C:/test", file.path.relative_to(tmp_path))
        return dataclasses.replace(file, name=str(path), path=path)

    for parts, folder in tree.walk():
        folder.name = str(PureWindowsPath("C:/test/set", *parts))
        folder.images, folder.others = (
            list(map(renamed, f)) for f in (folder.images, folder.others)
        )
    monkeypatch.setattr(layouts, "read_tree", lambda *_: tree)
    assert open_dataset(tmp_path / "set").splits == SPLITS


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize("name", ["train.pkl", "train.npz", "objects.npz"])
def test_a_pickle_is_never_loaded(tmp_path, name):
    (tmp_path / name).write_bytes(pickle.dumps(trap := Touches(tmp_path / "ran")))
    if name == "objects.npz":
        np.savez(tmp_path / name, images=np.array([trap]), labels=[0])
    for data in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=r"pickle.* never loaded"):
            open_dataset(data)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "files",
    [
        {"splits.json": json.dumps(SPLITS)},
        {"splits.csv": "Split;Class\nVal;d\nvalidation;e\n\nnovel;f\ntest;g"},
        {"lists/val.txt": "d\r\ne\r\n\r\n", "lists/test.txt": "\ufefff\ng"},
    ],
)
def test_a_listing_splits_the_classes(tmp_path, files):
    (tmp_path / "lists").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    data = write_textures(tmp_path / "set", "abcdefg", 1)
    assert open_dataset(data, splits=tmp_path / name.split("/")[0]).splits == SPLITS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"test": ["z"]}', "lacks classes that"),
        ('{"test": ["a"], "val": ["a"]}', "puts a in two splits"),
        ('{"tset": ["a"]}', "not in train, val or test"),
        ('{"test": "ab"}', "to lists of classes"),
    ],
)
def test_a_bad_listing_names_the_cause(refusal, tmp_path, text, cause):
    (tmp_path / "splits.json").write_text(text)
    data = write_textures(tmp_path / "set", "ab", 1)
    assert cause in refusal("evaluate", "--data", data, "--splits", tmp_path / "splits.json")
