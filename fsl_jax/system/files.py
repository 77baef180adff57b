"""The one way to write a file: whole or not at all, keeping its mode, its owner and its links."""

import hashlib
import os
import platform
import stat
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

import psutil

from fsl_jax.errors import InputError

PathLike = str | os.PathLike[str]

ORDINARY, PRIVATE = 0o666, 0o600
DRAFTS = f".fsl-jax-draft-{zlib.crc32(platform.node().encode()):x}-"  # then a process's number
LIMIT_VARIABLE, USUAL_MEGABYTES = "FSL_JAX_CACHE_MB", 2000


def reading(path: PathLike) -> AbstractContextManager[None]:
    return _explained(f"cannot read {path}")


def writing(path: PathLike) -> AbstractContextManager[None]:
    return _explained(f"cannot write {path}")


@contextmanager
def _explained(failure: str) -> Iterator[None]:
    """Turn a failure of the file system into a message that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{failure}: {error.strerror or error}") from error


def is_there(path: PathLike) -> bool:
    """It raises where it cannot look. From Python 3.14, `Path.exists` would say no."""
    try:
        return bool(Path(path).stat())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return False


def write_atomically(path: PathLike, content: bytes) -> None:
    with replacing_file(path) as file:
        file.write(content)


@contextmanager
def replacing_file(
    path: PathLike, *, mode: int = ORDINARY, drafts: Path | None = None
) -> Iterator[IO[bytes]]:
    """It writes a draft, in the folder `drafts` or beside the file. `mode` is for a new file."""
    with writing(path):
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft_for(target, drafts or target.parent, mode) as draft:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            draft.replace(target)


@contextmanager
def draft_for(target: Path, folder: Path, mode: int = ORDINARY) -> Iterator[Path]:
    """An empty file in `folder` that can take the place of `target`, with the same owner."""
    old = target.stat() if target.is_file() else None
    if old and old.st_nlink > 1:
        raise InputError(
            f"{target} has a hard link elsewhere, which saving would cut off, so it is kept; "
            "choose another name, or put a plain copy in its place"
        )
    _clear_drafts(folder)
    draft = folder / f"{DRAFTS}{os.getpid()}-{uuid.uuid4().hex}"
    try:
        draft.touch(PRIVATE if old else mode, exist_ok=False)
        if old and (old.st_uid, old.st_gid) != (draft.stat().st_uid, draft.stat().st_gid):
            try:
                os.chown(draft, old.st_uid, old.st_gid)
            except OSError as error:
                raise InputError(
                    f"{target} belongs to another user or group, which saving would change, so it "
                    "is kept; choose another name"
                ) from error
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@cache
def _clear_drafts(folder: Path) -> None:
    """Those that killed processes left. Once is enough, and a folder may be large."""
    for left in folder.glob(DRAFTS + "*"):
        with suppress(OSError, ValueError):
            if not psutil.pid_exists(int(left.name.removeprefix(DRAFTS).partition("-")[0])):
                left.unlink()


def from_anywhere(path: PathLike) -> str:
    """The absolute path of a file or folder. Anything else is a name, and stays as it is."""
    place = Path(path)
    is_found = place.exists() or any(parent.is_file() for parent in place.parents)
    return str(place.absolute() if is_found else path)


def digest_of(parts: Iterable[Any]) -> str:
    """The SHA-256 of bytes and arrays, one after another."""
    import numpy as np  # `fsl-jax --help` does not wait for it

    digest = hashlib.sha256()
    for part in parts:
        digest.update(part if isinstance(part, bytes) else np.ravel(part).view(np.uint8).data)
    return digest.hexdigest()


def cache_home() -> Path:
    """Where compiled programs and features are kept between runs."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "fsl-jax"


def cache_limit() -> int:
    """The bytes that the features may take on disk, and the decoded images too."""
    text = os.environ.get(LIMIT_VARIABLE) or USUAL_MEGABYTES
    try:
        return int(float(text) * 1e6)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{LIMIT_VARIABLE} must be a number of megabytes, not {text}") from error
