"""A method as JSON. Rebuilding only looks names up in our tables, so a file can run no code."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from fsl_jax.errors import InputError
from fsl_jax.methods import METHODS, Method
from fsl_jax.networks import BACKBONES

OWN = "custom:"


def describe(method: Method) -> dict[str, Any]:
    return _describe(method, METHODS) | {"encoder": _describe(method.encoder, BACKBONES)}


def rebuild(description: Mapping[str, Any]) -> Method:
    encoder = _rebuild(description["encoder"], BACKBONES)
    return _rebuild(description, METHODS, encoder=encoder)


def _describe(module: Any, table: Mapping[str, type]) -> dict[str, Any]:
    names = {kind: name for name, kind in table.items()}
    fields = [f.name for f in dataclasses.fields(module) if f.name not in ("parent", "name")]
    values = {name: getattr(module, name) for name in fields}
    settings = {name: v for name, v in values.items() if isinstance(v, int | float | str)}
    return {"name": names.get(type(module), OWN + type(module).__name__), "settings": settings}


def _rebuild(description: Mapping[str, Any], table: Mapping[str, type], **parts: Any) -> Any:
    name = description["name"]
    if name.startswith(OWN):
        raise InputError(
            f"this model was made with your own {name.removeprefix(OWN)}; "
            "load it in Python with load_model(path, method=...)"
        )
    if name not in table:
        raise InputError(f"this model needs {name}, which this release lacks; upgrade fsl-jax")
    return table[name](**description["settings"], **parts)
