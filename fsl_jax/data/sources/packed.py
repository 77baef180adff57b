"""Images and labels that are packed into one file: Hugging Face's Parquet, and NumPy's `.npz`."""

import json
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from fsl_jax.data.dataset import as_names
from fsl_jax.data.images.opening import ImageFile
from fsl_jax.data.sources.labels import USER, Labelled
from fsl_jax.data.sources.tables import Sheet, as_cell, of_objects
from fsl_jax.errors import InputError, require_extra
from fsl_jax.system.memory import allowed_bytes, require_memory

IMAGES = ("images", "image", "img", "x", "features", "image_data", "data")
LABELS = ("labels", "label", "fine_label", "y", "targets", "class")


def from_npz(file: ImageFile) -> list[Labelled]:
    with _opened(file) as stream, np.load(stream) as arrays:
        _require_room(file, sum(entry.file_size for entry in arrays.zip.infolist()))
        images, labels = (arrays[_one_of(names, arrays.files, file)] for names in (IMAGES, LABELS))
    names = as_names(labels)
    if images.ndim not in (3, 4) or len(images) != len(names):
        raise InputError(
            f"{file.name} needs images as (count, height, width[, channels]) and as many labels, "
            f"not {images.shape} and {len(names)}"
        )
    return [Labelled(i, name, "", f"in {file.name}") for i, name in zip(images, names, strict=True)]


def from_parquet(file: ImageFile) -> Iterator[Labelled]:
    with _parquet(file) as source:
        schema = source.schema_arrow
        image, label = (_one_of(names, schema.names, file) for names in (IMAGES, LABELS))
        table = source.read([image, label]).to_pydict()
        about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    names = about.get("info", {}).get("features", {}).get(label, {}).get("names")
    for row, (cell, value) in enumerate(zip(table[image], table[label], strict=True)):
        content = cell.get("bytes") if isinstance(cell, dict) else cell
        if not isinstance(content, bytes):
            raise InputError(f"row {row} of {file.name} does not hold its image's bytes")
        picture, place = ImageFile.in_memory(f"{file.name}/{row}", content), f"in {file.name}"
        if names and isinstance(value, int) and 0 <= value < len(names):
            yield Labelled(picture, names[value], USER, place)
        else:  # an unlabelled test split has −1
            yield Labelled(picture, "" if value == -1 else as_cell(value), "", place)


def parquet_sheet(file: ImageFile) -> Sheet | None:
    """If it is a table of paths, and does not hold the images itself."""
    with _parquet(file) as source:
        if any("binary" in str(column.type) for column in source.schema_arrow):
            return None
        return of_objects(file.name, source.read().to_pylist())


@contextmanager
def _parquet(file: ImageFile) -> Iterator[Any]:
    require_extra("pyarrow", "parquet", f"reading {file.name}")
    from pyarrow import parquet

    with _opened(file) as stream:
        source = parquet.ParquetFile(stream)
        groups = map(source.metadata.row_group, range(source.num_row_groups))
        _require_room(file, 2 * sum(group.total_byte_size for group in groups))
        yield source


@contextmanager
def _opened(file: ImageFile) -> Iterator[IO[bytes]]:
    try:
        with file.open() as stream:
            yield stream
    except InputError:
        raise
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        cause = (
            "it is or holds a pickle, which is never loaded" if "pickle" in str(error) else error
        )
        raise InputError(f"cannot read {file.name}: {cause}") from error


def _one_of(wanted: Sequence[str], present: Collection[str], file: ImageFile) -> str:
    spelled = {name.lower(): name for name in present}
    for name in wanted:
        if name in spelled:
            return spelled[name]
    raise InputError(
        f"{file.name} needs `{wanted[0]}` or `{wanted[1]}`, and has {', '.join(present)}"
    )


def _require_room(file: ImageFile, size: int) -> None:
    require_memory(size, file.name, "unpack it into a folder for each class", allowed_bytes() // 4)
