"""CIFAR-FS: CIFAR-100 (Krizhevsky, 2009) in the class split of Bertinetto et al. (2019)."""

import hashlib
import tarfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fsl_jax.data.builtin.downloads import fetch, location
from fsl_jax.data.dataset import Dataset
from fsl_jax.data.decoded_cache import cache_folder, cached
from fsl_jax.data.image_set import ImageSet, read_classes
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.errors import InputError

NAME, VARIABLE = "cifar-fs", "FSL_JAX_CIFAR"
OFFICIAL_URL, ARCHIVE = "https://www.cs.toronto.edu/~kriz/", "cifar-100-binary.tar.gz"
SIZE, SHA256 = 168_513_733, "58a81ae192c23a4be8b1804d68e518ed807d710a4eb253b1f2a199162a40d8ec"
HOW_TO_SUPPLY = f"To supply it, set {VARIABLE} to a folder or URL prefix that holds {ARCHIVE}."
NATIVE = Preprocessing(32, "rgb")
RECORD = np.dtype([("coarse", "u1"), ("fine", "u1"), ("pixels", "u1", (3, 32, 32))])

VALIDATION = {
    *("beaver", "beetle", "butterfly", "camel", "cattle", "crab", "crocodile", "flatfish"),
    *("lamp", "maple_tree", "motorcycle", "otter", "sea", "shark", "television", "tractor"),
}
TEST = {
    *("baby", "bed", "bicycle", "chimpanzee", "fox", "leopard", "man", "pickup_truck", "plain"),
    *("poppy", "rocket", "rose", "snail", "sweet_pepper", "table", "telephone", "wardrobe"),
    *("whale", "woman", "worm"),
}


def split_of(name: str) -> str:
    return "test" if name in TEST else "val" if name in VALIDATION else "train"


def open_cifar_fs() -> Dataset:
    everything = cached(f"{NAME}-{SHA256[:12]}", NATIVE, lambda: [_unpacked(_archive())])
    by_class = np.split(np.asarray(everything.images), everything.counts.cumsum()[:-1])
    classes = {name: list(images) for name, images in zip(everything.names, by_class, strict=True)}

    def read(names: Sequence[str], preprocessing: Preprocessing) -> ImageSet:
        if preprocessing == NATIVE:
            return everything.select(names)
        return read_classes({name: classes[name] for name in names}, preprocessing)

    splits: dict[str, list[str]] = {}
    for name in everything.names:
        splits.setdefault(split_of(name), []).append(name)
    return Dataset(NAME, everything.sizes, splits, NATIVE, read, sources=classes)


def _archive() -> Path:
    place = location(VARIABLE, OFFICIAL_URL)
    if isinstance(place, Path):
        return place / ARCHIVE
    return fetch(place + ARCHIVE, SIZE, SHA256, cache_folder() / ARCHIVE, HOW_TO_SUPPLY)


def _unpacked(path: Path) -> ImageSet:
    """The binary version, since the Python one is a pickle. Each class has both parts' images."""
    try:
        with path.open("rb") as stream:
            sound = hashlib.file_digest(stream, "sha256").hexdigest() == SHA256
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. {HOW_TO_SUPPLY}") from error
    if not sound:
        raise InputError(f"{path} has the wrong checksum; the right file is at {OFFICIAL_URL}")
    with tarfile.open(path) as archive:
        streams = ((Path(member.name).name, archive.extractfile(member)) for member in archive)
        contents = {name: stream.read() for name, stream in streams if stream}
    names = tuple(contents["fine_label_names.txt"].decode().split())
    records = np.frombuffer(contents["train.bin"] + contents["test.bin"], RECORD)
    images = records["pixels"][np.argsort(records["fine"], kind="stable")].transpose(0, 2, 3, 1)
    return ImageSet(np.ascontiguousarray(images), names, np.bincount(records["fine"]))
