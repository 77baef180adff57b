"""What is wrong with the images that were read, told once for each kind of fault."""

import warnings
from collections import defaultdict
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from fsl_jax.data.images.decoding import MORE_BANDS, MORE_PAGES
from fsl_jax.data.images.preprocessing import Preprocessing, is_blank, is_cropped_badly
from fsl_jax.data.images.reading import UnreadableImageError
from fsl_jax.errors import FewShotWarning, InputError, some_of
from fsl_jax.naming import argument, if_offered

MESSAGES = {
    "unreadable": "skipped {} unreadable file(s)",
    "blank": "{} image(s) are blank, so an answer for them means nothing",
    "cropped": "this model crops {} long image(s) to their middle, and {framing} keeps all",
    "more_pages": "{} file(s) hold several pages or frames, of which only the first is read",
    "more_bands": "{} file(s) have extra bands; only the first three are read, or of two the first",
}


class Faults(NamedTuple):
    blank: bool
    cropped: bool
    more_pages: bool
    more_bands: bool


def prepare(image: Image.Image, preprocessing: Preprocessing) -> tuple[np.ndarray, Faults]:
    pixels = preprocessing.apply(image)
    unread = (bool(image.info.get(key)) for key in (MORE_PAGES, MORE_BANDS))
    return pixels, Faults(is_blank(pixels), is_cropped_badly(image, preprocessing), *unread)


class Complaints:
    """As a context, it warns on the way out."""

    def __init__(self, skip_unreadable: bool) -> None:
        self._skip_unreadable, self._names = skip_unreadable, defaultdict[str, list[str]](list)

    def unreadable(self, error: UnreadableImageError) -> None:
        if not self._skip_unreadable:
            advice = f" ({argument('skip_unreadable', True)} skips such files)"
            raise InputError(f"{error}{if_offered('skip_unreadable', advice)}") from error
        self._names["unreadable"].append(str(error))

    def note(self, name: str, faults: Faults) -> None:
        for kind, found in faults._asdict().items():
            self._names[kind] += [name] * found

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for kind, message in MESSAGES.items():
            if names := self._names[kind]:
                message = message.format(len(names), framing=argument("framing", "auto"))
                warnings.warn(f"{message}: {some_of(names)}", FewShotWarning, 3)
