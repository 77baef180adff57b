"""An inspector as one ONNX file: from a prepared image to its anomaly and its heat map."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax

from fsl_jax.errors import require_extra
from fsl_jax.features import MAPS
from fsl_jax.jobs.alarm import Alarm, alarm_as_json
from fsl_jax.jobs.heat import Blocks, Mixing, anomaly_and_heat
from fsl_jax.jobs.onnx_file import write_exported
from fsl_jax.models import onnx_graphs
from fsl_jax.models.scales import AtScales
from fsl_jax.system.files import PathLike
from fsl_jax.system.outputs import ALARM, ONNX_INSPECTOR

OUTPUTS = ("anomaly", "heat")


def write_onnx_inspector(
    model: AtScales,
    mixing: Mixing,
    bank: Sequence[Blocks],
    shapes: Sequence[tuple[int, ...]],
    alarm: Alarm,
    path: PathLike,
) -> None:
    """The graph has a branch for each height and width in `shapes`."""
    require_extra("jax2onnx", "onnx", "ONNX")

    def everything(pixels: Any) -> list[jax.Array]:
        maps = [layer[0] for layer in model.features(pixels, [MAPS]).maps]
        return [each[None] for each in anomaly_and_heat(mixing, maps, bank)]

    def graph_for(shape: tuple[int, ...]) -> onnx_graphs.Graph:
        graph = onnx_graphs.converted(everything, (*shape, model.preprocessing.shape[2]), OUTPUTS)
        return onnx_graphs.in_int8(graph, model.variables) if model.arithmetic == "int8" else graph

    preprocessing = dataclasses.asdict(model.preprocessing) | {"shapes": shapes}
    facts = {
        "preprocessing": preprocessing,
        "threshold": alarm.threshold,
        ALARM: alarm_as_json(alarm),
    }
    write_exported(onnx_graphs.by_shape(map(graph_for, shapes)), facts, path, ONNX_INSPECTOR)
