"""Features on disk, by the image's content and the model. Several processes may share them."""

import dataclasses
import json
import os
import sqlite3
import time
import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import jax

from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.files import cache_home, digest_of
from fsl_jax.methods.description import OWN, describe
from fsl_jax.models.model import Model

VERSION = 1  # raise it when reading, preprocessing or a network's features change
LIMIT_VARIABLE, USUAL_MEGABYTES = "FSL_JAX_CACHE_MB", 2000
WAIT_SECONDS = 60  # for another process's write
TABLES = """
PRAGMA auto_vacuum = FULL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, checksum INTEGER, content BLOB);
CREATE TABLE IF NOT EXISTS uses (key TEXT PRIMARY KEY, used REAL, size INTEGER) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_use ON uses (used);
"""


class FeatureCache:
    """It is only a cache: whatever goes wrong with it, the features are computed again."""

    def __init__(self, model: Model, enabled: bool = True) -> None:
        self._limit = _limit_bytes()
        self._prefix = _fingerprint(model) if enabled and self._limit > 0 else None
        self._connection: sqlite3.Connection | None = None
        self._used: list[str] = []

    @property
    def enabled(self) -> bool:
        return self._prefix is not None

    def get(self, digest: str) -> bytes | None:
        with self._guarded():
            query = "SELECT checksum, content FROM entries WHERE key = ?"
            key = f"{self._prefix}{digest}"
            match self._database().execute(query, [key]).fetchall():
                case [(checksum, bytes() as content)] if checksum == _checksum(key, content):
                    self._used.append(key)
                    return content
        return None

    def put(self, entries: Mapping[str, bytes]) -> None:
        """Store these, note the use of what was got, and drop what has waited longest."""
        if not (self.enabled and (entries or self._used)):
            return
        rows = {f"{self._prefix}{digest}": content for digest, content in entries.items()}
        used, self._used, now = self._used, [], time.time()
        with self._guarded(), self._database() as database:
            database.executemany("UPDATE uses SET used = ? WHERE key = ?", [(now, k) for k in used])
            for key, content in rows.items():
                database.execute(
                    "REPLACE INTO entries VALUES (?, ?, ?)", (key, _checksum(key, content), content)
                )
                database.execute("REPLACE INTO uses VALUES (?, ?, ?)", (key, now, len(content)))
            self._trim(database)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _trim(self, database: sqlite3.Connection) -> None:
        pages, free, page = (
            database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        excess, dropped = (pages - free) * page - self._limit, []
        oldest = database.execute("SELECT key, size FROM uses ORDER BY used")
        while excess > 0 and (row := oldest.fetchone()):
            dropped.append(row[:1])
            excess -= row[1]
        oldest.close()
        for table in ("entries", "uses"):
            database.executemany(f"DELETE FROM {table} WHERE key = ?", dropped)

    def _database(self) -> sqlite3.Connection:
        if self._connection is None:
            database_path().parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(
                database_path(), WAIT_SECONDS, check_same_thread=False
            )
            self._connection.executescript(TABLES)
        return self._connection

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            self.close()
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            damaged = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
            if not isinstance(error, OSError) and code in damaged:
                with suppress(OSError):
                    database_path().unlink()
                    return
            self._prefix = None
            warnings.warn(
                f"features are not cached in {database_path()}: {error}", FewShotWarning, 1
            )


def database_path() -> Path:
    return cache_home() / f"features-{VERSION}.sqlite"


def _limit_bytes() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or USUAL_MEGABYTES
    try:
        return float(text) * 1e6
    except ValueError as error:
        raise InputError(f"{LIMIT_VARIABLE} must be a number of megabytes, not {text}") from error


@lru_cache(maxsize=1)
def _fingerprint(model: Model) -> str | None:
    """None for a user's own method or encoder, whose code may change under the same name."""
    method = describe(model.method)
    if any(part["name"].startswith(OWN) for part in (method, method["encoder"])):
        return None
    facts = [method, dataclasses.asdict(model.preprocessing), model.is_pretrained]
    return digest_of([json.dumps(facts).encode(), *jax.tree.leaves(model.variables)])[:24]


def _checksum(key: str, content: bytes) -> int:
    return zlib.crc32(content, zlib.crc32(key.encode()))
