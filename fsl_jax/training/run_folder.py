"""A run's folder: who may write to it, and whether it belongs to this run. See docs/formats.md."""

import json
import platform
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
from filelock import FileLock, Timeout
from flax.traverse_util import flatten_dict

from fsl_jax import __version__
from fsl_jax.errors import InputError
from fsl_jax.files import write_atomically, writing
from fsl_jax.model_file import MODEL_FILE

FORMAT_VERSION = 1
RUN, SPLITS, METRICS, RESULT = "run.json", "splits.json", "metrics.jsonl", "result.json"
CHECKPOINTS, PLOTS = "checkpoints", "plots"
# `run.json` goes last, so a half-cleared folder is still known as a run.
OUTPUTS = (CHECKPOINTS, PLOTS, RESULT, MODEL_FILE, METRICS, SPLITS, RUN)


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """The system drops the lock when a process dies, so it is never stale."""
    lock = FileLock(folder / ".lock", blocking=False)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout as error:
            raise InputError(f"another run is writing to {folder}; choose another --out") from error
    try:
        yield
    finally:
        lock.release()


def begin(
    folder: Path,
    settings: Mapping[str, Any],
    splits: Mapping[str, Sequence[str]],
    *,
    resume: bool,
    overwrite: bool,
) -> None:
    if resume and (folder / RUN).exists():
        _require_same(folder, json.loads(json.dumps(settings)))
    else:
        _clear(folder, overwrite)
        run = {"format_version": FORMAT_VERSION, "settings": settings, **environment()}
        write_json(folder / RUN, run)
    write_json(folder / SPLITS, splits)


def environment() -> dict[str, Any]:
    libraries = {
        name: version(name) for name in ("jax", "jaxlib", "flax", "optax", "numpy", "pillow")
    }
    return {
        "versions": {"fsl-jax": __version__, "python": platform.python_version(), **libraries},
        "devices": [device.device_kind for device in jax.devices()],
    }


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=2) + "\n").encode())


def write_metrics(folder: Path, rows: Sequence[Mapping[str, float]]) -> None:
    write_atomically(folder / METRICS, _lines(rows))


def append_metrics(folder: Path, row: Mapping[str, float]) -> None:
    with writing(folder / METRICS), (folder / METRICS).open("ab") as file:
        file.write(_lines([row]))


def _lines(rows: Sequence[Mapping[str, float]]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _clear(folder: Path, overwrite: bool) -> None:
    found = [folder / name for name in OUTPUTS if (folder / name).exists()]
    if found and not overwrite:
        raise InputError(
            f"{folder} already holds {found[-1].name}; pass --resume to go on with that run, "
            "--overwrite to replace it, or another --out"
        )
    if not (folder / RUN).exists() and (foreign := [path for path in found if path.is_dir()]):
        raise InputError(f"{foreign[0]} was not made by a run, so it is kept; choose another --out")
    with writing(folder):
        for path in found:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _require_same(folder: Path, settings: dict[str, Any]) -> None:
    try:
        run = json.loads((folder / RUN).read_bytes())
        if run["format_version"] > FORMAT_VERSION:
            raise InputError(f"its format version is {run['format_version']}; upgrade fsl-jax")
        before, now = (flatten_dict(tree, sep=".") for tree in (run["settings"], settings))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"cannot resume from {folder / RUN}: {error}") from error
    # A setting that a later release adds is absent from `before`, and is no difference.
    changed = [f"{k} was {before[k]}, now {now.get(k)}" for k in before if before[k] != now.get(k)]
    if changed:
        raise InputError(
            f"cannot resume {folder} with other settings or data: {'; '.join(changed)}"
        )
