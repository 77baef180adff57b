"""A file that the user names for output is replaced only if it is an earlier one of its kind."""

import json
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fsl_jax.errors import InputError
from fsl_jax.system.files import PathLike, draft_for, is_there, write_atomically, writing

MARK = "fsl-jax"  # in the metadata of our plots, pages, features and ONNX files
ALARM = "fsl_jax_alarm"  # a key of an exported inspector's metadata
ENDS = 2**20  # bytes at either end of a file, where its metadata lies


def write_output(path: PathLike, kind: str, content: bytes) -> None:
    require_free(path, kind)
    write_atomically(path, content)


def require_free(path: PathLike | None, kind: str) -> None:
    """Commands call it before their work, too. `kind` is one of `KINDS`."""
    if path is None:
        return
    with writing(path):
        target = Path(os.path.realpath(path))
        folder = next(place for place in target.parents if place.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise InputError(f"cannot write {path}: {folder} is not a folder that you can write in")
        if not is_there(target):
            return
        if not (target.is_file() and (not target.stat().st_size or is_ours(target, kind))):
            raise InputError(
                f"{path} is not {kind} from fsl-jax, so it is kept; choose another name"
            )
        if not os.access(target, os.W_OK):
            raise InputError(f"{path} is read-only, so it is kept; choose another name")
        with draft_for(target, folder):  # it refuses what a new file could not keep
            pass


def is_ours(path: Path, kind: str) -> bool:
    with suppress(OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
        return KINDS[kind](path)
    return False


def _ends(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(ENDS)
        file.seek(max(len(start), path.stat().st_size - ENDS))
        return start + file.read()


def _stored_beside_model(path: Path) -> Any:
    """A safetensors file starts with the length of its JSON header."""
    with path.open("rb") as file:
        header = file.read(min(int.from_bytes(file.read(8), "little"), 100 * ENDS))
    return json.loads(json.loads(header)["__metadata__"]["fsl_jax"])["extra"]


def _holds_features(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return archive.comment == MARK.encode()


def _is_marked(*marks: str) -> Callable[[Path], bool]:
    return lambda path: any(mark.encode() in _ends(path) for mark in marks)


MODEL, CLASSIFIER, INSPECTOR = "a model", "a saved classifier", "a saved inspector"
ONNX, FEATURES, REPORT, PLOT = "an exported classifier", "a file of features", "a report", "a plot"
ONNX_INSPECTOR = "an exported inspector"
KINDS: dict[str, Callable[[Path], bool]] = {
    MODEL: lambda path: not _stored_beside_model(path),
    CLASSIFIER: lambda path: "classes" in _stored_beside_model(path),
    INSPECTOR: lambda path: "bank" in _stored_beside_model(path),
    ONNX: _is_marked(f"\x12\x07{MARK}"),  # the graph's name, after its field's number and length
    ONNX_INSPECTOR: _is_marked(ALARM),
    FEATURES: _holds_features,
    REPORT: _is_marked(*(f"<title>{MARK} {t}<" for t in ("predictions", "inspection", "search"))),
    PLOT: _is_marked(f"Software\0{MARK}", f"/Creator ({MARK})"),
}
