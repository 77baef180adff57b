"""What a `preprocessor_config.json` says of a network's input."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.errors import InputError
from fsl_jax.system.files import reading

PREPROCESSOR = "preprocessor_config.json"


class Scaling(NamedTuple):
    """The input is (image − `mean`) / `deviation`, of an image in [0, 1] of this size."""

    height: int
    width: int
    mean: tuple[float, ...]
    deviation: tuple[float, ...]

    def as_told_by(self, path: Path | None) -> "Scaling":
        """With what that file says, if there is one."""
        if path is None:
            return self
        told = read_config(path)
        try:
            crops = _is_on(told, "do_center_crop") and told.get("crop_size")
            sides = _sides(crops or told.get("size")) or (self.height, self.width)
            mean, deviation = (
                told.get(f"image_{name}", told.get(name)) for name in ("mean", "std")
            )
            if not _is_on(told, "do_normalize"):
                mean, deviation = [0], [1]
            factor = told.get("rescale_factor", 1 / 255) if _is_on(told, "do_rescale") else 1
            mean, deviation = (
                np.broadcast_to(np.divide(usual if given is None else given, 255 * factor), 3)
                for given, usual in [(mean, self.mean), (deviation, self.deviation)]
            )
            if not (np.isfinite([mean, deviation]).all() and deviation.all()):
                raise ValueError("they must be numbers, and image_std cannot be 0")
            if mean.max() > 1:
                raise ValueError('for a mean of pixels from 0 to 255, add "do_rescale": false')
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"cannot use the size, mean or std in {path}: {error}") from error
        return Scaling(*sides, tuple(mean.tolist()), tuple(deviation.tolist()))

    def preprocessing(self, colour: str = "rgb") -> Preprocessing:
        width = None if self.width == self.height else self.width
        return Preprocessing(self.height, colour, width=width)


def read_config(path: Path) -> dict[str, Any]:
    with reading(path):
        content = path.read_bytes()
    try:
        return dict(json.loads(content))
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot read {path} as a JSON object: {error}") from error


def _is_on(told: dict[str, Any], name: str) -> bool:
    if (value := told.get(name)) not in (True, False, None):
        raise ValueError(f"{name} must be true or false, with no quotes")
    return value is None or bool(value)


def _sides(size: Any) -> tuple[int, int] | None:
    if isinstance(size, dict):
        size = size.get("shortest_edge") or [size["height"], size["width"]]
    return None if size is None else tuple(map(int, np.broadcast_to(size, 2)))  # type: ignore[return-value]
