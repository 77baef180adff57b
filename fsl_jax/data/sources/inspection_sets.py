"""Good and defective images with their masks, in the layouts of MVTec, VisA and BTAD."""

import os
import warnings
from collections.abc import Collection
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
from PIL import Image

from fsl_jax.data.images.opening import ImageFile, Images, ImageSource, open_image, several
from fsl_jax.data.images.reader import STRICT, Reader
from fsl_jax.data.sources.folders import listed
from fsl_jax.data.sources.tables import read_rows
from fsl_jax.data.sources.trees import Folder, base_name, is_tree, read_tree
from fsl_jax.errors import FewShotWarning, InputError, counted, some_of

GOOD = "good"
# The names of folders, in any letter case.
GOODS, EXAMPLES = (GOOD, "ok", "normal"), ("examples", "train")
MASKS = ("masks", "ground_truth")
NO_EXAMPLES = ("test", *MASKS)
VISA_SPLIT = ("split_csv", "1cls.csv")  # beside the products' folders
MOST_CLASS_NUMBERS = 16  # a mask with more shades has soft edges, or a JPEG's noise


class SeveralProductsError(InputError):
    """Each needs an inspector of its own."""


class InspectionSet(NamedTuple):
    """`kinds` has `GOOD` and each defect. `masks` go by the name of their image.

    It `may_be_classes` if it has no masks, and its good images are named `normal` or `ok`.
    """

    kinds: dict[str, list[ImageFile]]
    masks: dict[str, list[ImageFile]]
    examples: list[ImageFile]
    may_be_classes: bool = False


def read_inspection_set(place: Path, reader: Reader = STRICT) -> InspectionSet | None:
    """`place` is one product's folder, or its `test`. None if it has no folder of good images."""
    root = _unwrapped(read_tree(place, reader))
    if not (test := _test_of(root)):
        _refuse_several(root)
        return None
    masks = _inside(root, MASKS)
    if masks is None and place.name.lower() == "test":
        masks = _masks_beside(place, reader)
    kinds, by_image = dict[str, list[ImageFile]](), dict[str, list[ImageFile]]()
    for name, folder in sorted(test.folders.items()):
        if name.lower() not in (*MASKS, *EXAMPLES):
            images = folder.all_images()
            kinds.setdefault(GOOD if name.lower() in GOODS else name, []).extend(images)
            if marks := masks and _inside(masks, [name.lower()]):
                by_image |= _masks_of(images, marks)
    examples = taught.all_images() if (taught := _inside(root, EXAMPLES)) else []
    if _is_visa(root):
        training = _for_training_in_visa(place, kinds[GOOD])
        examples = [file for file in kinds[GOOD] if file.name in training]
        kinds[GOOD] = [file for file in kinds[GOOD] if file.name not in training]
    return InspectionSet(kinds, by_image, examples, not (masks or _inside(test, [GOOD])))


def good_images(images: Images, reader: Reader = STRICT) -> list[ImageSource]:
    """As `listed`, but a folder that holds defects or masks too gives only its good examples."""
    found = list[ImageSource]()
    for source in several(images):
        if isinstance(source, str | os.PathLike) and is_tree(Path(source)):
            found += _good_in(Path(source), reader)
        else:
            found += listed([source], reader)
    return found


def marked_pixels(masks: Collection[ImageFile], size: tuple[int, int]) -> np.ndarray:
    """Which pixels of an image of this width and height any of its masks marks."""
    marked = np.zeros(size[::-1], bool)
    for mask in masks:
        image = open_image(mask).resize(size, Image.Resampling.NEAREST)
        shades = np.atleast_3d(np.asarray(image)).max(axis=2)
        has_class_numbers = len(np.unique(shades)) <= MOST_CLASS_NUMBERS
        marked |= shades > (0 if has_class_numbers else shades.max() // 2)
    return marked


def _good_in(place: Path, reader: Reader) -> list[ImageSource]:
    root = read_tree(place, reader)
    if not (everything := root.all_images()):
        raise InputError(f"{place} holds no images")
    root = _unwrapped(root)
    _refuse_several(root)
    chosen = _inside(root, EXAMPLES) or (_is_visa(root) and _test_of(root)) or root
    inner = [([part.lower() for part in parts], folder) for parts, folder in chosen.walk() if parts]
    goods = [f for parts, f in inner if parts[-1] in GOODS and not {*parts} & {*NO_EXAMPLES}]
    if goods := [chosen] if Path(chosen.name).name.lower() in GOODS else goods:
        by_name = {file.name: file for folder in goods for file in folder.all_images()}
        images = list(by_name.values())
    elif len(filled := [folder.name for _, folder in chosen.walk() if folder.images]) > 1:
        raise InputError(
            f"{place} has images in several folders, which may not all be of good parts: "
            f"{some_of(filled, 5)}. Name each good folder, or put those in one named {GOOD}"
        )
    else:
        images = chosen.all_images()
    if _is_visa(root) and (training := _for_training_in_visa(place, images)):
        images = [file for file in images if file.name in training]
    if not images:
        raise InputError(f"{place} holds no good examples")
    if len(images) < len(everything):
        folders = some_of(sorted({str(Path(file.name).parent) for file in images}), 3)
        message = f"of the {len(everything):,} images in {place}, the good examples are the "
        warnings.warn(f"{message}{len(images):,} in {folders}", FewShotWarning, 4)
    return list(images)


def _unwrapped(root: Folder) -> Folder:
    """Without folders that only wrap another. VisA's `Data` is one."""
    while len(root.folders) == 1 and not root.images and not _inside(root, GOODS):
        (root,) = root.folders.values()
    return root


def _test_of(root: Folder) -> Folder | None:
    test = _inside(root, ["test"]) or (_is_visa(root) and _inside(root, ["images"])) or root
    return test if _inside(test, GOODS) else None


def _is_visa(root: Folder) -> bool:
    return bool((images := _inside(root, ["images"])) and _inside(images, ["normal"]))


def _refuse_several(root: Folder) -> None:
    inner = map(_unwrapped, root.folders.values())
    products = [each.name for each in inner if _test_of(each) and _inside(each, MASKS)]
    if products:
        raise SeveralProductsError(
            f"{root.name} holds {counted(len(products), 'product')}, and an inspector is for one; "
            f"name that product's own folder, such as {min(products).removesuffix('/Data')}"
        )


def _for_training_in_visa(place: Path, good: list[ImageFile]) -> set[str]:
    """The names of the `good` images that VisA's table lists for training, if it is there."""
    above = Path(os.path.abspath(place)).parent  # noqa: PTH100
    if not (table := above.joinpath(*VISA_SPLIT)).is_file():
        return set()
    rows = read_rows(table, ["image"], ["split"])
    training = {_in_product(row.path) for row in rows if row.label.lower() == "train"}
    return {file.name for file in good if _in_product(os.path.abspath(file.name)) in training}  # noqa: PTH100


def _in_product(path: str) -> tuple[str, ...]:
    """As in candle/Data/Images/Normal/0000.JPG."""
    return PureWindowsPath(path.lower()).parts[-5:]  # it takes either slash


def _masks_of(images: list[ImageFile], marks: Folder) -> dict[str, list[ImageFile]]:
    """A mask has its image's name. LOCO has a folder of that name, with a mask for each defect."""
    by_stem = {_stem(file).removesuffix("_mask"): [file] for file in marks.all_images()}
    by_stem |= {name: folder.all_images() for name, folder in marks.folders.items()}
    return {file.name: by_stem[_stem(file)] for file in images if _stem(file) in by_stem}


def _masks_beside(test: Path, reader: Reader) -> Folder | None:
    """On disk, the rest of the folder above may be large and unrelated, so it is not read."""
    if not test.is_dir():
        return _inside(read_tree(test.parent, reader), MASKS)
    found = sorted(p for p in test.parent.iterdir() if p.name.lower() in MASKS and p.is_dir())
    return read_tree(found[0], reader) if found else None


def _inside(folder: Folder, names: Collection[str]) -> Folder | None:
    return next((inner for name, inner in folder.folders.items() if name.lower() in names), None)


def _stem(file: ImageFile) -> str:
    return base_name(file).rpartition(".")[0]
