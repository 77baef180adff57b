"""What is wrong with the images that were read, told once for each kind of fault."""

import warnings
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image

from fsl_jax.data.images import UnreadableImageError
from fsl_jax.data.preprocessing import Preprocessing, is_blank, is_cropped_badly
from fsl_jax.errors import FewShotWarning, InputError, some_of
from fsl_jax.naming import argument, either, if_offered


class Faults(NamedTuple):
    blank: bool
    cropped: bool


def prepare(image: Image.Image, preprocessing: Preprocessing) -> tuple[np.ndarray, Faults]:
    pixels = preprocessing.apply(image)
    return pixels, Faults(is_blank(pixels), is_cropped_badly(image, preprocessing))


@dataclass
class Complaints:
    """As a context, it warns on the way out."""

    skip_unreadable: bool
    skipped: list[str] = field(default_factory=list)
    blank: list[str] = field(default_factory=list)
    cropped: list[str] = field(default_factory=list)

    def unreadable(self, error: UnreadableImageError) -> None:
        if not self.skip_unreadable:
            advice = f" ({argument('skip_unreadable', True)} skips such files)"
            raise InputError(f"{error}{if_offered('skip_unreadable', advice)}") from error
        self.skipped.append(str(error))

    def note(self, name: str, faults: Faults) -> None:
        self.blank += [name] * faults.blank
        self.cropped += [name] * faults.cropped

    def __enter__(self) -> "Complaints":
        return self

    def __exit__(self, *exception: object) -> None:
        keep = either(
            command="--framing pad or --framing stretch",
            python="framing='pad' or 'stretch', in load_model or Preprocessing,",
        )
        for names, message in [
            (self.skipped, "skipped {} unreadable file(s)"),
            (self.blank, "{} image(s) are blank, so an answer for them means nothing"),
            (self.cropped, f"{{}} long image(s) are cropped to their middle; {keep} keeps all"),
        ]:
            if names:
                warnings.warn(f"{message.format(len(names))}: {some_of(names)}", FewShotWarning, 3)
