"""The `config.toml` that repeats a run. It has every setting, so no later default changes it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fsl_jax.methods import METHODS
from fsl_jax.models.file import SOURCE
from fsl_jax.naming import flag
from fsl_jax.networks import BACKBONES
from fsl_jax.settings import values_of
from fsl_jax.system.files import reading, write_atomically
from fsl_jax.training.planning import Plan

CONFIG = "config.toml"
HEADER = b"# fsl-jax train --config FILE repeats this run.\n"
FROM_PYTHON = "given in Python, so name it here"  # the command refuses this, and says which


def write_config(folder: Path, plan: Plan, others: Mapping[str, Any]) -> None:
    """A file of that name that no run wrote is the user's, and stays."""
    with reading(path := folder / CONFIG):
        if path.exists() and not path.read_bytes().startswith(HEADER):
            return
    write_atomically(path, HEADER + config_text(plan, others).encode(errors="replace"))


def config_text(plan: Plan, others: Mapping[str, Any]) -> str:
    """A line for each flag. `others` are those that a plan does not hold."""
    values = {**_flags(plan), **others}
    return "".join(f"{flag(k)[2:]} = {_literal(v)}\n" for k, v in values.items() if v is not None)


def _flags(plan: Plan) -> dict[str, Any]:
    network, (height, width, _) = plan.method.encoder, plan.preprocessing.shape
    if plan.init:
        start = {"init": plan.init.origin.get(SOURCE, FROM_PYTHON)}
    else:
        backbone = _name(getattr(network, "nnx_class", type(network)), BACKBONES)
        start = {"backbone": backbone, "width": getattr(network, "width", None)}
    return {
        "method": _name(type(plan.method), METHODS),
        **(plan.dataset.opened_with or {"data": FROM_PYTHON}),
        **start,
        "image_size": height if height == width else f"{width}x{height}",
        "colour": plan.preprocessing.colour,
        "framing": plan.preprocessing.framing,
        **vars(plan.task),
        "seed": plan.seed,
        "split_seed": plan.split_seed,
        **values_of(plan.method),
        **values_of(plan.recipe),
    }


def _literal(value: Any) -> str:
    """JSON's numbers, truth values, texts and lists are TOML's too."""
    return json.dumps(value, ensure_ascii=False, default=str)


def _name(kind: type, table: Mapping[str, type]) -> str:
    names = {each: name for name, each in table.items()}
    return names.get(kind, f"{kind.__module__}:{kind.__name__}")
