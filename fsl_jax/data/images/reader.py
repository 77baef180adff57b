"""The one loop from images to a network's pixels. It deals with bad files, and reports progress."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from fsl_jax.data.images.decoding import MORE_BANDS, MORE_PAGES
from fsl_jax.data.images.opening import (
    ImageFile,
    ImageSource,
    UnreadableImageError,
    name_of,
    settled,
)
from fsl_jax.data.images.preprocessing import Preprocessing, is_blank, open_for
from fsl_jax.errors import FewShotWarning, InputError, counted, some_of
from fsl_jax.naming import argument, if_offered

DECODERS = 4  # threads, each of which may hold a whole photo
MESSAGES = {
    "unreadable": "skipped {} that could not be read",
    "blank": "found only a blank image, for which no answer means anything, in {}",
    "off_scale": "the model sees only black or white in {}, whose values are outside its scale",
    "more_pages": "read only the first page or frame of {}",
    "more_bands": "read only the first three bands, or the first of two, of {}",
}

Progress = Callable[[int], None]


def unwatched(done: int) -> None:
    """The `progress` of a caller who shows none."""


def nothing_readable(where: str) -> InputError:
    """The error for when every image had to be skipped."""
    return InputError(
        f"no image can be read in {where}; give image files that open, such as PNG or JPEG"
    )


class Faults(NamedTuple):
    """What the user is warned of in an image that could be read."""

    blank: bool
    off_scale: bool
    more_pages: bool
    more_bands: bool


class Picture(NamedTuple):
    """An image that was read, and its place in the input. A cached one has no `pixels`."""

    position: int
    source: ImageSource
    faults: Faults
    pixels: Any

    @property
    def name(self) -> str:
        return name_of(self.source, self.position)


class Grouping(NamedTuple):
    """A group of pictures ends at `most` of them, or once `most_decoded` have pixels.

    `cached` gives the faults of an image that is in a cache, and that image is then not decoded.
    """

    most: int = 1
    most_decoded: int = 1
    cached: Callable[[int, ImageSource], Faults | None] = lambda position, source: None


@dataclass(frozen=True)
class Reader:
    """How images are read. By default a bad file is an error, and no progress is shown."""

    skip_unreadable: bool = False
    progress: Progress = unwatched

    def read(
        self,
        sources: Iterable[ImageSource],
        preprocessing: Preprocessing,
        grouping: Grouping = Grouping(),  # noqa: B008 (it is immutable)
    ) -> Generator[list[Picture], None, None]:
        """The pictures in groups, in order. Those before a bad file come before its error."""
        threads, done = ThreadPoolExecutor(DECODERS), 0
        try:
            with Complaints(self) as complaints:
                for group in _started(sources, preprocessing, grouping, threads):
                    pictures: list[Picture] = []
                    for reading in group:
                        try:
                            pictures.append(reading.result())
                            complaints.note(pictures[-1])
                        except UnreadableImageError as error:
                            if pictures and not self.skip_unreadable:
                                yield pictures
                            complaints.unreadable(error)
                    if pictures:
                        yield pictures
                    self.progress(done := done + len(group))
        finally:
            threads.shutdown(cancel_futures=True)


STRICT = Reader()


class Complaints:
    """Collects what is wrong with files. As a context, it ends with one warning for each kind."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._names = reader, defaultdict[str, list[str]](list)

    def unreadable(self, error: UnreadableImageError) -> None:
        if not self._reader.skip_unreadable:
            advice = f" ({argument('skip_unreadable', True)} skips such files)"
            raise InputError(f"{error}{if_offered('skip_unreadable', advice)}") from error
        self._names["unreadable"].append(str(error))

    def note(self, picture: Picture) -> None:
        for kind, found in picture.faults._asdict().items():
            self._names[kind] += [picture.name] * found

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for kind, message in MESSAGES.items():
            if names := self._names[kind]:
                told = message.format(counted(len(names), "file"))
                warnings.warn(f"{told}: {some_of(names)}", FewShotWarning, 3)


def _started(
    sources: Iterable[ImageSource],
    preprocessing: Preprocessing,
    grouping: Grouping,
    threads: Executor,
) -> Iterator[list[Future[Picture]]]:
    """Groups of images whose decoding has begun."""
    # Finding ink holds Python's lock, so threads would not help it.
    in_threads = grouping.most_decoded > 1 and not preprocessing.finds_ink
    group, decoded = [], 0
    for position, source in enumerate(map(settled, sources)):
        reading = Future[Picture]()
        try:
            decoded += (faults := grouping.cached(position, source)) is None
            if faults:
                reading.set_result(Picture(position, source, faults, None))
            elif in_threads and isinstance(source, ImageFile) and not source.is_shared:
                reading = threads.submit(_decoded, position, source, preprocessing)
            else:  # an archive or a caller's array may be shared
                reading.set_result(_decoded(position, source, preprocessing))
        except UnreadableImageError as error:
            reading.set_exception(error)
        group.append(reading)
        if len(group) >= grouping.most or decoded >= grouping.most_decoded:
            yield group
            group, decoded = [], 0
    if group:
        yield group


def _decoded(position: int, source: ImageSource, preprocessing: Preprocessing) -> Picture:
    pixels = preprocessing.apply(image := open_for(preprocessing, source))
    unread = (bool(image.info.get(key)) for key in (MORE_PAGES, MORE_BANDS))
    blank = is_blank(pixels)
    off_scale = blank and isinstance(preprocessing.levels, tuple) and pixels.flat[0] in (0, 255)
    faults = Faults(blank and not off_scale, off_scale, *unread)
    return Picture(position, source, faults, pixels)
