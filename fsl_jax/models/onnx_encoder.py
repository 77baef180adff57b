"""A user's own network from images to vectors, as an ONNX file."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.errors import InputError, first_line
from fsl_jax.methods.base import Variables
from fsl_jax.models.encoder import VectorEncoder, feature_shapes
from fsl_jax.models.onnx_graphs import session_on_one_core
from fsl_jax.models.scaling import PREPROCESSOR, Scaling
from fsl_jax.naming import OWN_GRAPH, either
from fsl_jax.networks.imagenet import DEVIATION, MEAN
from fsl_jax.system import outputs
from fsl_jax.system.files import digest_of, is_there
from fsl_jax.system.processor import cores

USUAL_SIDE = 224
FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}


class OnnxNetwork:
    """A graph that runs, from the bytes of the file `name` with any external weights folded in.

    Attributes:
        sizes: Of its input, as NHWC, with None where any will do.
    """

    def __init__(self, content: np.ndarray, name: str) -> None:
        self.content, self.name = content, name
        try:
            # A graph from a saved classifier must not read other files as its weights.
            self._session = session_on_one_core(
                content.tobytes(), model_external_initializers_file_folder_path=os.devnull
            )
        except Exception as error:  # its errors share no base class
            raise InputError(f"ONNX Runtime cannot load {name}: {first_line(error)}") from error
        self.sizes, self._channels_first = _layout_of(self._session.get_inputs(), name)
        self._output = _vectors_among(self._session.get_outputs(), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxNetwork, (self.content, self.name)

    @cached_property
    def digest(self) -> str:
        return digest_of([self.content])

    def vector_of(self, image: np.ndarray) -> np.ndarray:
        """Each image goes alone, so no graph can make its vector depend on the others."""
        (taken,) = self._session.get_inputs()
        image = image.transpose(2, 0, 1) if self._channels_first else image
        batch = image[None].repeat(self.sizes[0] or 1, axis=0).astype(FLOATS[taken.type])
        try:
            (found,) = self._session.run([self._output], {taken.name: batch})
        except Exception as error:
            raise InputError(
                f"{self.name} fails on an input of shape {batch.shape}: {first_line(error)}. "
                f"A {PREPROCESSOR} beside it can state another size"
            ) from error
        return np.atleast_2d(found)[0].squeeze()  # a graph may drop a batch's axis of one


@dataclass(frozen=True, eq=False)
class OnnxEncoder(VectorEncoder):
    """It holds the whole graph, so a classifier that is saved with it needs no other file.

    `mean` and `deviation` are as in `Scaling`.
    """

    graph: OnnxNetwork = field(repr=False)
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    preprocessing: Preprocessing
    origin: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def read(cls, path: Path) -> "OnnxEncoder":
        graph, told = OnnxNetwork(_whole_graph(path), path.name), path.with_name(PREPROCESSOR)
        if path.parent.name == "onnx" and not is_there(told):  # as repositories on the hub have it
            told = path.parent.with_name(PREPROCESSOR)
        _, height, width, channels = graph.sizes
        scaling = Scaling(USUAL_SIDE, USUAL_SIDE, MEAN, DEVIATION)
        scaling = scaling.as_told_by(told if is_there(told) else None)
        scaling = scaling._replace(height=height or scaling.height, width=width or scaling.width)
        preprocessing = scaling.preprocessing("grey" if channels == 1 else "rgb")
        model = cls(graph, scaling.mean, scaling.deviation, preprocessing)
        feature_shapes(model, [])  # a graph that gives no vectors is refused now
        return model

    @property
    def variables(self) -> Variables:  # type: ignore[override]
        return {"graph": self.graph.content}

    @property
    def description(self) -> dict[str, Any]:
        settings = {"sha256": self.graph.digest, "mean": self.mean, "deviation": self.deviation}
        network = {"name": self.graph.name, "settings": settings}
        return {"name": OWN_GRAPH, "settings": {}, "encoder": network}

    def input_line(self) -> str:
        """What the graph is given, in words."""
        height, width, _ = self.preprocessing.shape
        mean, std = (" ".join(f"{n:.3g}" for n in each) for each in (self.mean, self.deviation))
        return (
            f"{self.graph.name} gets {width}x{height} pixels from 0 to 1, less a mean of {mean}, "
            f"over a std of {std} ({PREPROCESSOR} beside it sets these)"
        )

    def _vectors(self, images: np.ndarray) -> np.ndarray:
        # A grey input takes the mean of the three colours' values.
        scales = np.reshape([self.mean, self.deviation], (2, images.shape[3], -1))
        mean, deviation = scales.mean(axis=2)
        with ThreadPoolExecutor(cores()) as threads:
            return np.stack([*threads.map(self.graph.vector_of, (images / 255 - mean) / deviation)])


def _whole_graph(path: Path) -> np.ndarray:
    import onnx

    if outputs.is_ours(path, outputs.ONNX):
        opener = either(command="--support", python="OnnxClassifier")
        raise InputError(f"{path} is an exported classifier and no encoder; it is for {opener}")
    try:
        return np.frombuffer(onnx.load(path, "protobuf").SerializeToString(), np.uint8)
    except Exception as error:  # its errors share no base class
        raise InputError(
            f"cannot read {path} as an ONNX network of up to 2 GB: {first_line(error)}"
        ) from error


def _layout_of(inputs: list[Any], name: str) -> tuple[list[int | None], bool]:
    """The input's sizes as NHWC, and whether the graph takes them as NCHW."""
    if len(inputs) == 1 and inputs[0].type in FLOATS and len(inputs[0].shape) == 4:
        sizes = [size if isinstance(size, int) and size > 0 else None for size in inputs[0].shape]
        if sizes[3] in (1, 3):
            return sizes, False
        if sizes[1] in (1, 3, None):
            return [sizes[axis] for axis in (0, 2, 3, 1)], True
    raise InputError(
        f"{name} must take one input of float images with 1 or 3 channels, as NCHW or NHWC, and "
        f"it takes {_listed(inputs)}"
    )


def _vectors_among(given: list[Any], name: str) -> str:
    """The only output, or the only one that has a vector for each image."""
    vectors = [each for each in given if len(each.shape) > 1 and set(each.shape[2:]) <= {1}]
    if len(found := given if len(given) == 1 else vectors) != 1:
        raise InputError(
            f"{name} must give one output of vectors, and it gives {_listed(given)}; "
            "export it with only the one that you mean"
        )
    return found[0].name


def _listed(values: list[Any]) -> str:
    return " and ".join(f"{each.name} as {each.type} {each.shape}" for each in values) or "none"
