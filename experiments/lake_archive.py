"""The 20 one-shot runs of Lake et al. (2015): 20 characters of one alphabet, by two people."""

import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

from fsl_jax.data.builtin.downloads import fetch, location
from fsl_jax.data.builtin.omniglot_archives import HOW_TO_SUPPLY, OFFICIAL_URL, VARIABLE
from fsl_jax.data.decoded_cache import cache_folder
from fsl_jax.data.images.opening import ImageFile
from fsl_jax.data.sources.trees import open_zip
from fsl_jax.errors import InputError

NAME = "all_runs.zip"
SIZE, SHA256 = 352_787, "437c1eeab0af8484112e1b4cc0f3d541ec727f7c47b9b202da738af9dfd6c325"
RUNS = 20


class Trial(NamedTuple):
    """A query, and the one support image of its class."""

    query: ImageFile
    example: ImageFile


def read_runs() -> list[list[Trial]]:
    path = _find()
    with open_zip(path) as archive:

        def file(name: str) -> ImageFile:
            return ImageFile.in_memory(name, archive.read(name))

        def trials(run: int) -> list[Trial]:
            names = archive.read(f"run{run:02}/class_labels.txt").decode().split()
            return list(map(Trial, map(file, names[::2]), map(file, names[1::2])))

        try:
            return [trials(run) for run in range(1, RUNS + 1)]
        except (KeyError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InputError(f"{path} is damaged: {error}") from error


def _find() -> Path:
    place = location(VARIABLE, OFFICIAL_URL)
    if isinstance(place, Path):
        return place / NAME
    target = cache_folder() / "omniglot" / NAME
    return fetch(f"{place}one-shot-classification/{NAME}", SIZE, SHA256, target, HOW_TO_SUPPLY)
