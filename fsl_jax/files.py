"""Writing files so that a crash or a full disk leaves the old version."""

import hashlib
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any

from fsl_jax.errors import InputError

PathLike = str | os.PathLike[str]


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


def write_atomically(path: PathLike, content: bytes) -> None:
    with replacing_file(Path(path)) as file:
        file.write(content)


@contextmanager
def replacing_file(path: Path, draft: Path | None = None) -> Iterator[IO[bytes]]:
    """Under a lock, a fixed name for the `draft` lets the next try clear up after a kill."""
    draft = draft or path.with_name(f".{uuid.uuid4().hex}.draft")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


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
