"""A data set that is slow to decode, or too large for memory: decoded once, and kept on disk."""

import json
import math
import os
import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from fsl_jax.data.dataset import Dataset
from fsl_jax.data.decoded_cache import cache_folder, cached, pixels_path
from fsl_jax.data.image_set import ImageSet
from fsl_jax.data.images.opening import (
    ImageFile,
    ImageSource,
    UnreadableImageError,
    content_digest,
    readable,
)
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.naming import argument
from fsl_jax.system.files import PRIVATE, cache_limit, digest_of, replacing_file
from fsl_jax.system.memory import allowed_bytes, size_text

# Of the memory. Held there, the images would be copied to each device, beside the train step.
LARGEST_SHARE = 1 / 8
SLOW_PIXELS = 30 * 10**6  # in all the files, which then take a second or more to decode
SAMPLED_IMAGES = 3
WARNINGS = ".warnings"

_in_use: set[Path] = set()


def is_too_large(dataset: Dataset, names: Sequence[str], preprocessing: Preprocessing) -> bool:
    size = _decoded_bytes(dataset, names, preprocessing)
    return _is_of_files(dataset) and size > LARGEST_SHARE * allowed_bytes()


def read_once(dataset: Dataset, names: Sequence[str], preprocessing: Preprocessing) -> ImageSet:
    """As `dataset.read`, but through the disk where that spares time and the cache has room."""
    size = _decoded_bytes(dataset, names, preprocessing)
    if _is_of_files(dataset) and _is_slow_to_decode(dataset, names) and _has_room(size):
        return read_through_disk(dataset, names, preprocessing)
    return dataset.read(names, preprocessing)


def read_through_disk(
    dataset: Dataset, names: Sequence[str], preprocessing: Preprocessing
) -> ImageSet:
    """As `dataset.read`. A change to any file has these classes decoded anew.

    Warnings about the images are kept with them, so that every run is told.
    """
    stamps = ((name, [_stamp(source) for source in dataset.sources[name]]) for name in names)
    entry = "decoded-" + digest_of(ascii(stamp).encode() for stamp in stamps)[:16]
    path, total = pixels_path(entry, preprocessing), sum(dataset.sizes_of(names).values())
    notes, told = path.with_suffix(WARNINGS), list[str]()
    _in_use.add(path)

    def decode() -> Iterator[ImageSet]:
        size = _decoded_bytes(dataset, names, preprocessing)
        _drop_oldest(path.parent, cache_limit() - size)
        _require_space(size, path.parent)
        with tqdm(desc=f"decoding into {path}", total=total, unit="image", mininterval=2) as bar:
            for name in names:
                with warnings.catch_warnings(record=True, action="always") as caught:
                    part = dataset.read([name], preprocessing)
                told.extend(str(each.message) for each in caught if each.category is FewShotWarning)
                yield part
                bar.update(dataset.sizes[name])
        with replacing_file(notes, mode=PRIVATE) as file:
            file.write(json.dumps(told).encode())

    # An entry that lacks a bad file is not used again, so that each run is told of that file.
    images = cached(entry, preprocessing, decode, least_images=total, mode=PRIVATE)
    with suppress(OSError):
        os.utime(path)  # the least recently used entries are dropped first
    with suppress(OSError, ValueError):
        told = json.loads(notes.read_bytes())
    for message in told:
        warnings.warn(message, FewShotWarning, 2)
    return images


def _is_of_files(dataset: Dataset) -> bool:
    """Arrays are in memory already, and the built-in sets have a cache of their own."""
    firsts = (files[0] for files in dataset.sources.values() if files)
    return bool(dataset.sources) and all(isinstance(first, ImageFile) for first in firsts)


def _is_slow_to_decode(dataset: Dataset, names: Sequence[str]) -> bool:
    sample = readable(dataset.sources[name][0] for name in names[:SAMPLED_IMAGES])
    largest = max((math.prod(image.size) for image in sample), default=0)
    return largest * sum(dataset.sizes_of(names).values()) > SLOW_PIXELS


def _has_room(size: int) -> bool:
    folder = next(each for each in (cache_folder(), *cache_folder().parents) if each.exists())
    return os.access(folder, os.W_OK) and size <= min(cache_limit(), shutil.disk_usage(folder).free)


def _drop_oldest(folder: Path, room: int) -> None:
    """Another run that has mapped one of them reads on undisturbed."""
    with suppress(OSError):
        newest_first = sorted(folder.glob("decoded-*.pixels"), key=lambda p: -p.stat().st_mtime)
        for path in newest_first:
            room -= path.stat().st_size
            if room < 0 and path not in _in_use:
                path.unlink()
                path.with_suffix(".json").unlink(missing_ok=True)
                path.with_suffix(WARNINGS).unlink(missing_ok=True)


def _decoded_bytes(dataset: Dataset, names: Sequence[str], preprocessing: Preprocessing) -> int:
    return sum(dataset.sizes_of(names).values()) * math.prod(preprocessing.shape)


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
