"""The cache of decoded images, kept beside TFDS's own data so that a second run decodes nothing.

An entry is a file of raw pixels, which is mapped into memory, and a JSON file of class sizes.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from fsl_jax.data.image_set import ImageSet
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.system.files import ORDINARY, digest_of, replacing_file, writing

VERSION = 2  # raise it when preprocessing or drawing changes


def tfds_folder() -> Path:
    return Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()


def cache_folder() -> Path:
    return tfds_folder() / "fsl_jax"


def pixels_path(name: str, preprocessing: Preprocessing) -> Path:
    """Where an entry is kept. Every field of the preprocessing is part of its key."""
    key = digest_of([ascii((VERSION, preprocessing)).encode()])
    return cache_folder() / f"{name}-{key[:12]}.pixels"


def cached(
    name: str,
    preprocessing: Preprocessing,
    decode: Callable[[], Iterable[ImageSet]],
    *,
    least_images: int = 0,
    mode: int = ORDINARY,
) -> ImageSet:
    """The decoded images. Of several runs that start together, one decodes and the others wait.

    Args:
        name: Must change whenever the images do.
        preprocessing: That of the images which `decode` gives.
        decode: Gives the classes, in one part or in several that each fit in memory.
        least_images: An entry with fewer images is decoded anew.
        mode: The permissions of a new entry.
    """
    path = pixels_path(name, preprocessing)
    if found := _load(path, preprocessing, least_images):
        return found
    with _locked(cache_folder() / f"{name}.lock"):
        if found := _load(path, preprocessing, least_images):
            return found
        parts, sizes = decode(), dict[str, int]()
        with replacing_file(path, mode=mode) as file:
            for part in parts:
                file.write(np.ascontiguousarray(part.images).data)
                sizes |= part.sizes
        with replacing_file(path.with_suffix(".json"), mode=mode) as file:
            file.write(json.dumps(sizes).encode())
        return _mapped(path, sizes, preprocessing)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    with writing(f"{path.parent} (TFDS_DATA_DIR moves it)"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path):
            yield


def _load(path: Path, preprocessing: Preprocessing, least_images: int) -> ImageSet | None:
    with suppress(OSError, ValueError):  # missing, or cut short
        sizes = json.loads(path.with_suffix(".json").read_bytes())
        if sum(sizes.values()) >= least_images:
            return _mapped(path, sizes, preprocessing)
    return None


def _mapped(path: Path, sizes: dict[str, int], preprocessing: Preprocessing) -> ImageSet:
    counts = np.array([*sizes.values()])
    images = np.memmap(path, np.uint8, "r", shape=(counts.sum(), *preprocessing.shape))
    return ImageSet(images, tuple(sizes), counts)
