"""Good and defective images with their masks, laid out as MVTec AD is."""

from pathlib import Path
from typing import NamedTuple

from fsl_jax.data.images.opening import ImageFile
from fsl_jax.data.images.reader import STRICT, Reader
from fsl_jax.data.sources.trees import Folder, base_name, read_tree

GOOD = "good"
MASKS, EXAMPLES = ("masks", "ground_truth"), ("examples", "train")


class InspectionSet(NamedTuple):
    """`kinds` has `GOOD` and each defect. `masks` go by the name of their image."""

    kinds: dict[str, list[ImageFile]]
    masks: dict[str, ImageFile]
    examples: list[ImageFile]


def read_inspection_set(place: Path, reader: Reader = STRICT) -> InspectionSet | None:
    """`place` is the test folder, or the one above it. None if it has no `GOOD`."""
    root = read_tree(place, reader)
    while len(root.folders) == 1 and not root.images:  # a wrapping folder
        (root,) = root.folders.values()
    test = _inside(root, "test") or root
    if not _inside(test, GOOD):
        return None
    masks = _inside(root, *MASKS)
    if masks is None and place.name.lower() == "test":
        masks = _inside(read_tree(place.parent, reader), *MASKS)
    kinds, by_image = {}, dict[str, ImageFile]()
    for name, folder in sorted(test.folders.items()):
        if name.lower() not in (*MASKS, *EXAMPLES):
            kinds[GOOD if name.lower() == GOOD else name] = images = folder.all_images()
            marks = masks and _inside(masks, name.lower())
            stems = {_stem(f).removesuffix("_mask"): f for f in marks.all_images()} if marks else {}
            by_image |= {file.name: stems[_stem(file)] for file in images if _stem(file) in stems}
    examples = _inside(root, *EXAMPLES)
    return InspectionSet(kinds, by_image, examples.all_images() if examples else [])


def _inside(folder: Folder, *names: str) -> Folder | None:
    return next((inner for name, inner in folder.folders.items() if name.lower() in names), None)


def _stem(file: ImageFile) -> str:
    return base_name(file).rpartition(".")[0]
