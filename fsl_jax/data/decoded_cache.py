"""Decoded built-in data, kept beside TFDS's own so that a second run decodes nothing."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import safetensors.numpy
from filelock import FileLock

from fsl_jax.data.image_set import ImageSet
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.system.files import write_atomically, writing

VERSION = 1  # raise it when preprocessing or drawing changes


def tfds_folder() -> Path:
    return Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()


def cache_folder() -> Path:
    return tfds_folder() / "fsl_jax"


def cached(name: str, preprocessing: Preprocessing, make: Callable[[], ImageSet]) -> ImageSet:
    """Of several runs that start together, one makes the set and the others wait for it."""
    stem = f"{name}-{preprocessing.colour}{preprocessing.size}-v{VERSION}"
    path = cache_folder() / f"{stem}.safetensors"
    if found := _load(path):
        return found
    with locked(cache_folder() / f"{name}.lock"):
        if found := _load(path):
            return found
        made = make()
        arrays = {"images": made.images, "counts": made.counts}
        write_atomically(path, safetensors.numpy.save(arrays, {"names": json.dumps(made.names)}))
        return made


@contextmanager
def locked(path: Path) -> Iterator[None]:
    with writing(f"{path.parent} (TFDS_DATA_DIR moves it)"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path):
            yield


def _load(path: Path) -> ImageSet | None:
    with suppress(OSError, safetensors.SafetensorError), safetensors.safe_open(path, "np") as file:
        names = tuple(json.loads(file.metadata()["names"]))
        return ImageSet(file.get_tensor("images"), names, file.get_tensor("counts"))
    return None
