"""A run's folder: what it holds, and who may write to it. See docs/formats.md."""

import json
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax
from filelock import FileLock, Timeout

from fsl_jax import __version__, migrations
from fsl_jax.errors import InputError
from fsl_jax.evaluation.results import training_of
from fsl_jax.methods import Method
from fsl_jax.naming import argument
from fsl_jax.system.files import write_atomically, writing

FORMAT_VERSION = 4
RUN, SPLITS, METRICS, RESULT = "run.json", "splits.json", "metrics.jsonl", "result.json"
CHECKPOINTS, PLOTS = "checkpoints", "plots"
VIEWS = ("turned_views", "mirrored_views")
OF_EPISODES = {"method", "data", "split", "way", "shot", "query", "accuracy", "ci95"}


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """The system drops the lock when a process dies, so it is never stale."""
    lock = FileLock(folder / ".lock", blocking=False)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout as error:
            raise InputError(
                f"another run is writing to {folder}; choose another {argument('out')}"
            ) from error
    try:
        yield
    finally:
        lock.release()


def read_run(folder: Path) -> dict[str, Any] | None:
    """The content of `run.json`, if a run of ours wrote it."""
    match read_json(folder / RUN):
        case {"format_version": int(), "settings": dict(), "versions": {"fsl-jax": _}} as run:
            return dict(run)
    return None


def read_result(path: Path) -> dict[str, Any]:
    """Of a finished run's folder, or of a file that `evaluate --json` wrote."""
    folder = path.parent if path.name == RESULT else path
    run, result = read_run(folder), read_json(path / RESULT if path.is_dir() else path)
    if not (isinstance(result, dict) and result.keys() >= OF_EPISODES):
        raise InputError(f"{path} holds no finished run, and no JSON of an evaluation on episodes")
    if "views" not in result and run:
        stored = run["settings"]["method"]["settings"]
        result["views"] = Method(**{name: stored[name] for name in VIEWS if name in stored}).views
    if "training" not in result and run:
        settings = migrations.run_settings(run)
        origin = settings | {"data": result["data"], "init_weights": settings.get("init")}
        result["training"] = training_of(settings["method"], settings["preprocessing"], origin)
    # An older evaluation does not say how its model was trained, so each file is another seed.
    unknown = {"seed": str(path), "settings": None}
    return {"training": unknown} | result


def folder_of_seed(folder: Path, seed: int) -> Path:
    """Where `--seeds` puts each run."""
    return folder / f"seed-{seed}"


def runs_of_seeds(folder: Path) -> list[Path]:
    """Those that `--seeds` has put in `folder`, if it is no run itself."""
    return [] if read_run(folder) else sorted(filter(read_run, folder.glob("seed-*")))


def record_run(folder: Path, settings: Mapping[str, Any]) -> None:
    run = {"format_version": FORMAT_VERSION, "settings": settings, **environment()}
    write_json(folder / RUN, run)


def environment() -> dict[str, Any]:
    names = ("jax", "jaxlib", "flax", "optax", "numpy", "pillow")
    libraries = {name: version(name) for name in names}
    return {
        "versions": {"fsl-jax": __version__, "python": platform.python_version(), **libraries},
        "devices": [device.device_kind for device in jax.devices()],
    }


def read_json(path: Path) -> Any:
    """None for a file that is missing, or is not JSON."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=2) + "\n").encode())


def write_metrics(folder: Path, rows: Sequence[Mapping[str, float]]) -> None:
    write_atomically(folder / METRICS, _lines(rows))


def append_metrics(folder: Path, row: Mapping[str, float]) -> None:
    with writing(folder / METRICS), (folder / METRICS).open("ab") as file:
        file.write(_lines([row]))


def _lines(rows: Sequence[Mapping[str, float]]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()
