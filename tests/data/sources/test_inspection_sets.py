"""The public sets of defects, laid out as they are distributed."""

import numpy as np
import pytest
from PIL import Image

from fsl_jax import FewShotWarning, InputError
from fsl_jax.data.images.opening import ImageFile
from fsl_jax.data.sources.inspection_sets import good_images, marked_pixels, read_inspection_set

VISA = "Data/Images/Normal/0.JPG", "Data/Images/Normal/1.JPG", "Data/Images/Anomaly/0.JPG"
# An example, a good test, a defect, and that one's masks.
LAYOUTS = {
    "mvtec": [
        "train/good/0.png",
        "test/good/0.png",
        "test/cut/0.png",
        "ground_truth/cut/0_mask.png",
    ],
    "btad": ["train/ok/0.bmp", "test/ok/0.bmp", "test/ko/0.bmp", "ground_truth/ko/0.png"],
    "loco": [
        *("train/good/0.png", "test/good/0.png", "test/logical/0.png"),
        *("ground_truth/logical/0/0.png", "ground_truth/logical/0/1.png"),
    ],
    "visa": [*VISA, "Data/Masks/Anomaly/0.png"],
}


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8)).save(folder / name)
    return folder


def names(files, folder):
    return [file.path.relative_to(folder).as_posix() for file in files]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_product_gives_its_examples_tests_and_masks(tmp_path, layout):
    example, good, defect, *masks = LAYOUTS[layout]
    product = write(tmp_path / "candle", *LAYOUTS[layout])
    (product / "image_anno.csv").write_text("image,label,mask\n")
    (tmp_path / "split_csv").mkdir()
    (tmp_path / "split_csv" / "1cls.csv").write_text(
        f"object,split,label,image,mask\ncandle,train,normal,candle/{VISA[0]},\n"
        f"pcb,train,normal,pcb/{VISA[1]},\ncandle,test,normal,candle/{VISA[1]},\n"
    )
    found = read_inspection_set(product)
    assert names(found.examples, product) == [example]
    assert names(found.kinds.pop("good"), product) == [good]
    assert [names(files, product) for files in found.kinds.values()] == [[defect]]
    assert names(found.masks[str(product / defect)], product) == masks
    with pytest.warns(FewShotWarning, match="the good examples are the 1 in"):
        assert names(good_images(product), product) == [example]

    write(tmp_path / "pcb", *LAYOUTS[layout])
    for read in (read_inspection_set, good_images):
        with pytest.raises(InputError, match=r"2 product.*such as \S*candle$"):
            read(tmp_path)


def test_defects_beside_the_good_examples_are_never_taken_as_good(tmp_path):
    write(
        tmp_path, "a/OK/0.png", "a/crack/0.png", "b/0.png", "b/NG/0.png", "c/x/0.png", "c/y/0.png"
    )
    with pytest.warns(FewShotWarning):
        assert names(good_images(tmp_path / "a"), tmp_path) == ["a/OK/0.png"]
    with pytest.raises(InputError, match="NG"):
        good_images(tmp_path / "b")
    with pytest.raises(InputError, match="several folders"):
        good_images(tmp_path / "c")
    assert len(good_images((tmp_path / "c").rename(tmp_path / "good"))) == 2
    with pytest.warns(FewShotWarning):
        write(tmp_path / "d", "good/0.png", "test/good/0.png", "test/crack/0.png")
        assert names(good_images(tmp_path / "d"), tmp_path) == ["d/good/0.png"]


@pytest.mark.parametrize("values", [(1, 2, 3), (255, 240, 234), (1, 1, 255)])
def test_a_mask_marks_every_class_number(tmp_path, values):
    shades = np.zeros((6, 4), np.uint8)
    shades[:3] = np.array(values)[:, None]
    Image.fromarray(shades).save(path := tmp_path / "mask.png")
    assert (marked_pixels([ImageFile.on_disk(path)], (4, 6)) == (shades > 0)).all()


def test_a_jpegs_noise_marks_nothing(tmp_path):
    marked = np.hypot(*np.indices((64, 64)) - 30.0) < 13
    Image.fromarray(marked).convert("L").save(path := tmp_path / "mask.jpg")
    assert (marked_pixels([ImageFile.on_disk(path)], (64, 64)) == marked).all()


@pytest.mark.filterwarnings("error")
def test_beside_a_test_folder_only_the_masks_are_read(tmp_path):
    write(tmp_path, "test/good/0.png", "test/cut/0.png", "Masks/cut/0.png")
    (tmp_path / "logo.svg").write_text("<svg/>")
    (masks,) = read_inspection_set(tmp_path / "test").masks.values()
    assert names(masks, tmp_path) == ["Masks/cut/0.png"]
