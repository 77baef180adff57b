"""A data set that is too large for memory: decoded once, and then read from the disk."""

import json
import math
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from fsl_jax.data import decoded_cache
from fsl_jax.data.dataset import Dataset
from fsl_jax.data.image_set import ImageSet
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.data.images.reading import ImageFile, ImageSource, UnreadableImageError, content_digest
from fsl_jax.errors import InputError
from fsl_jax.naming import argument
from fsl_jax.system.files import PRIVATE, cache_limit, digest_of, replacing_file, write_atomically
from fsl_jax.system.memory import allowed_bytes, size_text

# Of the memory. Held there, the images would be copied to each device, beside the train step.
LARGEST_SHARE = 1 / 8

_in_use: set[Path] = set()


def is_too_large(dataset: Dataset, names: Sequence[str], preprocessing: Preprocessing) -> bool:
    """Only files qualify: arrays are in memory already, and the built-in sets are small."""
    of_files = all(isinstance(files[0], ImageFile) for files in dataset.sources.values() if files)
    size = _decoded_bytes(dataset, names, preprocessing)
    return bool(dataset.sources) and of_files and size > LARGEST_SHARE * allowed_bytes()


def read_through_disk(
    dataset: Dataset, names: Sequence[str], preprocessing: Preprocessing
) -> ImageSet:
    """As `dataset.read`. A change to any file has these classes decoded anew."""
    key = digest_of(ascii(part).encode() for part in _identity(dataset, names, preprocessing))
    path = decoded_cache.cache_folder() / f"decoded-{key[:16]}.pixels"
    with decoded_cache.locked(path.with_suffix(".lock")):
        _in_use.add(path)
        if found := _load(path, names, preprocessing):
            path.touch()
            return found
        _drop_oldest(path.parent, cache_limit() - _decoded_bytes(dataset, names, preprocessing))
        _require_space(_decoded_bytes(dataset, names, preprocessing), path.parent)
        counts, total = [], sum(dataset.sizes_of(names).values())
        bar = tqdm(desc=f"decoding into {path}", total=total, unit="image", mininterval=2)
        with bar, replacing_file(path, mode=PRIVATE) as file:
            for name in names:
                images = dataset.read([name], preprocessing).images
                file.write(images.tobytes())
                counts.append(len(images))
                bar.update(dataset.sizes[name])
        if sum(counts) == total:  # otherwise the next run must be told of the bad files too
            write_atomically(path.with_suffix(".json"), json.dumps(counts).encode())
        return _mapped(path, names, counts, preprocessing)


def _drop_oldest(folder: Path, room: int) -> None:
    """Another run that has mapped one of them reads on undisturbed."""
    with suppress(OSError):
        newest_first = sorted(folder.glob("decoded-*.pixels"), key=lambda p: -p.stat().st_mtime)
        for path in newest_first:
            room -= path.stat().st_size
            if room < 0 and path not in _in_use:
                path.unlink()
                path.with_suffix(".json").unlink(missing_ok=True)


def _decoded_bytes(dataset: Dataset, names: Sequence[str], preprocessing: Preprocessing) -> int:
    return sum(dataset.sizes_of(names).values()) * math.prod(preprocessing.shape)


def _identity(
    dataset: Dataset, names: Sequence[str], preprocessing: Preprocessing
) -> Iterator[object]:
    yield decoded_cache.VERSION, preprocessing
    for name in names:
        yield name, [_stamp(source) for source in dataset.sources[name]]


def _stamp(source: ImageSource) -> object:
    with suppress(OSError, UnreadableImageError):  # decoding reports it
        if isinstance(source, ImageFile) and source.path:
            status = source.path.stat()
            return source.path.name, status.st_ino, status.st_size, status.st_mtime_ns
        return content_digest(source)
    return None


def _require_space(size: int, folder: Path) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"the decoded images are too large for memory, and would need {size_text(size)} in "
            f"{folder}, which has {size_text(free)}; lower {argument('image_size')}, or set "
            "TFDS_DATA_DIR to a folder on a larger disk"
        )


def _load(path: Path, names: Sequence[str], preprocessing: Preprocessing) -> ImageSet | None:
    with suppress(OSError, ValueError):  # missing, or cut short
        counts = json.loads(path.with_suffix(".json").read_bytes())
        return _mapped(path, names, counts, preprocessing)
    return None


def _mapped(
    path: Path, names: Sequence[str], counts: list[int], preprocessing: Preprocessing
) -> ImageSet:
    images = np.memmap(path, np.uint8, "r", shape=(sum(counts), *preprocessing.shape))
    return ImageSet(images, tuple(names), np.array(counts))
