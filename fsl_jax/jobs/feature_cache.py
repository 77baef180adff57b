"""Features on disk, by the image's content and the model. Several processes may share them."""

import dataclasses
import json
import shutil
import sqlite3
import warnings
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import diskcache
import jax

from fsl_jax.errors import FewShotWarning
from fsl_jax.methods.description import OWN
from fsl_jax.models.encoder import Encoder
from fsl_jax.system.files import cache_home, cache_limit, digest_of

VERSION = 6  # raise it when reading, preprocessing, a network's features or their record change
ENTRY_OVERHEAD = 4096  # bytes: its key, and the rest of its last page
EMPTY_BYTES = 2**15  # of the database
USABLE = 0.9  # of the limit. The rest is for the database's journal and the folders.


class _RawBytes(diskcache.Disk):
    """`diskcache` would unpickle any row that says it is a pickle."""

    def fetch(self, mode: int, filename: str | None, value: Any, read: bool) -> bytes | None:
        if mode == diskcache.core.MODE_BINARY and filename:
            return super().fetch(mode, filename, value, read)
        return value if isinstance(value, bytes) else None


class FeatureCache:
    """It is only a cache: whatever goes wrong with it, the features are computed again."""

    def __init__(self, model: Encoder, names: Collection[str], enabled: bool = True) -> None:
        self._limit = cache_limit()
        self._store: diskcache.Cache | None = None
        fingerprint = _fingerprint(model) if enabled and self._limit > 0 else None
        self._prefix = fingerprint and f"{fingerprint} {' '.join(sorted(names))} "

    @property
    def enabled(self) -> bool:
        return self._prefix is not None

    def get(self, digest: str) -> bytes | None:
        with self._guarded():
            key = f"{self._prefix}{digest}"
            if (entry := self._opened().get(key)) and entry[:4] == _checksum(key, entry[4:]):
                return entry[4:]
        return None

    def put(self, entries: Mapping[str, bytes]) -> None:
        """Room is made first, so that the cache never passes its limit."""
        room, fitting = int(USABLE * self._limit), {}
        for digest, content in entries.items():
            if (size := len(content) + ENTRY_OVERHEAD) <= room - EMPTY_BYTES:
                room, fitting[f"{self._prefix}{digest}"] = room - size, content
        if self.enabled and entries:
            with self._guarded():
                store = self._opened()
                store.size_limit = room
                store.cull()
                with store.transact():
                    for key, content in fitting.items():
                        store.set(key, _checksum(key, content) + content)

    def close(self) -> None:
        if self._store is not None:
            self._store.close()
        self._store = None

    def _opened(self) -> diskcache.Cache:
        if self._store is None:
            feature_folder().mkdir(0o700, parents=True, exist_ok=True)  # entries hold sketches
            for outdated in cache_home().glob("features-*.sqlite"):
                outdated.unlink(missing_ok=True)
            self._store = diskcache.Cache(
                feature_folder(),
                disk=_RawBytes,
                eviction_policy="least-recently-used",
                cull_limit=0,
                sqlite_journal_mode="delete",  # a write-ahead log is unsafe on a network's disk
                sqlite_mmap_size=0,  # and so is mapped memory
                sqlite_synchronous=0,  # each read notes its time, and must not wait for the disk
            )
        return self._store

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error, diskcache.Timeout) as error:
            with suppress(sqlite3.Error):
                self.close()
            if type(error) is sqlite3.DatabaseError:  # damaged, and not merely out of reach
                shutil.rmtree(feature_folder(), ignore_errors=True)
                return
            self._prefix = None
            message = f"features are not cached in {feature_folder()}: {error}"
            warnings.warn(message, FewShotWarning, 1)


def feature_folder() -> Path:
    return cache_home() / "features"


@lru_cache(maxsize=1)
def _fingerprint(model: Encoder) -> str | None:
    """None for a user's own method or network, whose code may change under the same name."""
    facts = [VERSION, model.arithmetic, model.description, dataclasses.asdict(model.preprocessing)]
    if f'"name": "{OWN}' in (text := json.dumps(facts)):
        return None
    return digest_of([text.encode(), *jax.tree.leaves(model.variables)])[:24]


def _checksum(key: str, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(key.encode())).to_bytes(4)
