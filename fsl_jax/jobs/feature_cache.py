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

import diskcache
import jax

from fsl_jax.errors import FewShotWarning
from fsl_jax.methods.description import OWN
from fsl_jax.models.encoder import Encoder
from fsl_jax.system.files import cache_home, cache_limit, digest_of

VERSION = 3  # raise it when reading, preprocessing, a network's features or their record change


class FeatureCache:
    """It is only a cache: whatever goes wrong with it, the features are computed again.

    Keys are text and values are bytes, which `diskcache` stores as they are, with no pickle.
    """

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
        if self.enabled and entries:
            with self._guarded():
                with self._opened().transact():
                    for digest, content in entries.items():
                        key = f"{self._prefix}{digest}"
                        self._opened().set(key, _checksum(key, content) + content)
                self._opened().cull()  # evicts until the cache is within its limit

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
                size_limit=self._limit,
                eviction_policy="least-recently-used",
                cull_limit=0,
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
    description = model.description
    if any(part["name"].startswith(OWN) for part in (description, description["encoder"])):
        return None
    facts = [VERSION, model.arithmetic, description, dataclasses.asdict(model.preprocessing)]
    return digest_of([json.dumps(facts).encode(), *jax.tree.leaves(model.variables)])[:24]


def _checksum(key: str, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(key.encode())).to_bytes(4)
