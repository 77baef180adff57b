"""`--skip-unreadable` and a meter of progress, which every command hands to its job alike."""

import argparse
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from fsl_jax.data.images.opening import ImageFile
from fsl_jax.data.images.reader import Reader
from fsl_jax.data.sources.folders import find_images
from fsl_jax.reports.progress import Meter


def reader_of(options: argparse.Namespace) -> Reader:
    return Reader(options.skip_unreadable)


def files_of(options: argparse.Namespace, paths: Iterable[str]) -> list[ImageFile]:
    return find_images(paths, reader_of(options))


@contextmanager
def watching(options: argparse.Namespace, total: int, unit: str = "image") -> Iterator[Any]:
    """The keywords `skip_unreadable` and `progress`, for a job that reads `total` images."""
    with Meter(total, unit, quiet_at_first=True) as meter:
        yield {"skip_unreadable": options.skip_unreadable, "progress": meter.update}
