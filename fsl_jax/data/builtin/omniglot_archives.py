"""Where Omniglot's archives come from, and whether they are sound."""

import hashlib
import importlib.util
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fsl_jax.data.builtin.downloads import fetch, location
from fsl_jax.data.decoded_cache import cache_folder
from fsl_jax.data.images.opening import ImageFile
from fsl_jax.data.sources.trees import open_zip
from fsl_jax.errors import InputError

VARIABLE = "FSL_JAX_OMNIGLOT"
OFFICIAL_URL = "https://github.com/brendenlake/omniglot/raw/master/python/"
HOW_TO_SUPPLY = (
    f"To supply Omniglot, set {VARIABLE} to a folder or URL prefix that holds "
    f"images_background.zip and images_evaluation.zip (from {OFFICIAL_URL})."
)


class Archive(NamedTuple):
    images: int
    size: int
    sha256: str


ARCHIVES = {
    "images_background.zip": Archive(
        19_280, 9_464_212, "ad41ab679c8b5d90b271ef46be6987cc81211774a695c29dcc5367b2b26ee640"
    ),
    "images_evaluation.zip": Archive(
        13_180, 6_462_886, "1f61a8f3366785b057fc117d9228e78a16e3d976c8953b2a10fcc74cf0609cee"
    ),
}


@dataclass(frozen=True)
class Archives:
    """`place` is a folder or a URL prefix. `fingerprint` changes whenever the archives do."""

    place: Path | str
    fingerprint: str

    def characters(self) -> dict[str, list[ImageFile]]:
        """Each character's drawings, by `alphabet/character`."""
        folder = self.place if isinstance(self.place, Path) else _download(self.place)
        drawings = _drawings(folder)
        if _installed("tensorflow_datasets") and _installed("array_record"):  # Linux only
            from fsl_jax.data.builtin.tfds_bridge import prepare_and_serve

            drawings = prepare_and_serve(drawings, self.fingerprint, _expected_images())
        characters: dict[str, list[ImageFile]] = {}
        for name, content in sorted(drawings):
            character = name.rpartition("/")[0]
            characters.setdefault(character, []).append(ImageFile.in_memory(name, content))
        return characters


def find_archives() -> Archives:
    folder = location(VARIABLE, OFFICIAL_URL)
    if isinstance(folder, str):
        return Archives(folder, _fingerprint([archive.sha256 for archive in ARCHIVES.values()]))
    try:
        digests = [hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in ARCHIVES]
    except OSError as error:
        raise InputError(
            f"cannot read {error.filename}: {error.strerror}. {HOW_TO_SUPPLY}"
        ) from error
    return Archives(folder, _fingerprint(digests))


def _fingerprint(digests: list[str]) -> str:
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:12]


def _expected_images() -> int:
    return sum(archive.images for archive in ARCHIVES.values())


def _installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def _download(prefix: str) -> Path:
    folder = cache_folder() / "omniglot"
    for name, archive in ARCHIVES.items():
        fetch(prefix + name, archive.size, archive.sha256, folder / name, HOW_TO_SUPPLY)
    return folder


def _drawings(folder: Path) -> Iterator[tuple[str, bytes]]:
    """`alphabet/character/file` and its PNG. A repacked archive passes by its CRCs and count."""
    for name, expected in ARCHIVES.items():
        with open_zip(folder / name) as archive:
            members = [m for m in archive.namelist() if m.endswith(".png") and "/._" not in m]
            if len(members) != expected.images:
                raise InputError(
                    f"{folder / name} holds {len(members):,} drawings, not {expected.images:,}"
                )
            try:
                for member in members:
                    yield "/".join(member.split("/")[-3:]), archive.read(member)
            except (zipfile.BadZipFile, zlib.error, EOFError) as error:
                raise InputError(f"{folder / name} is damaged: {error}") from error
