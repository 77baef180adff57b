"""A method as JSON. Rebuilding only looks names up in tables, so a file can run no code."""

import dataclasses
import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict

from fsl_jax.errors import InputError
from fsl_jax.methods import METHODS, Method
from fsl_jax.naming import either
from fsl_jax.networks import BACKBONES, NETWORKS
from fsl_jax.networks.from_nnx import as_encoder
from fsl_jax.networks.vit import VisionTransformer

OWN = "custom:"
BRIDGE = OWN + "ToLinen"


def describe(method: Method) -> dict[str, Any]:
    return _describe(method, METHODS) | {"encoder": describe_network(method.encoder)}


def describe_network(network: Any) -> dict[str, Any]:
    """A built-in transformer's name stands for the fields that it leaves at their defaults."""
    description, kind = _describe(network, NETWORKS), type(network)
    if isinstance(network, VisionTransformer) and kind in BACKBONES.values():
        usual, own = _fields(kind()), description["settings"]
        description["settings"] = {name: own[name] for name in own if own[name] != usual[name]}
    return description


def rebuild_network(description: Mapping[str, Any], own: Mapping[str, type]) -> Any:
    """`own` are the user's classes, by the names that descriptions give them."""
    settings = description["settings"]
    if description["name"] == BRIDGE:
        settings = settings.get("kwargs", {}).get("items", {})
    kind = _look_up(own_name(description), {**NETWORKS, **own})
    return as_encoder(kind, **_arguments(settings))


def own_name(description: Mapping[str, Any]) -> str:
    """The name of a method or an encoder, looking through the bridge to NNX."""
    if bridged := description["settings"].get("nnx_class"):
        return OWN + bridged["object"]
    return description["name"]


def rebuild(
    description: Mapping[str, Any], own: Sequence[type] = (), source: str = "this run"
) -> Method:
    """`own` are classes that the user has imported, for the names that the package lacks."""
    offered = {OWN + kind.__name__: kind for kind in own}
    names = {"--method": own_name(description), "--backbone": own_name(description["encoder"])}
    if kind := offered.get(names["--method"]):  # its default may be an encoder of the user's own
        usual = type(getattr(kind, "encoder", None))
        offered.setdefault(OWN + usual.__name__, usual)
    _require_offered(names, offered, source)
    encoder = rebuild_network(description["encoder"], offered)
    kind = _look_up(names["--method"], METHODS | offered)
    return kind(**_arguments(description["settings"]), encoder=encoder)


def differences(stored: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """A setting that a later release adds or records is absent from `stored`, and no difference."""
    before, after = (flatten_dict(dict(tree), sep=".") for tree in (stored, now))
    return [
        f"{name} was {before[name]}, now {after.get(name)}"
        for name in before
        if before[name] != after.get(name)
    ]


def _describe(module: Any, table: Mapping[str, type]) -> dict[str, Any]:
    names = {kind: name for name, kind in table.items()}
    settings = _fields(module)
    if isinstance(module, Method):
        del settings["encoder"]
    return {"name": names.get(type(module), OWN + type(module).__name__), "settings": settings}


def _fields(owner: Any) -> dict[str, Any]:
    names = [f.name for f in dataclasses.fields(owner) if f.name not in ("parent", "name")]
    return {name: _plain(getattr(owner, name)) for name in names}


def _plain(value: Any) -> Any:
    """Numbers, text and sequences of them stand as they are. Anything else becomes a dict."""
    if isinstance(value, int | float | str | None):
        return value
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        # The text tells a missing key from one that a later release added.
        items = {str(key): _plain(item) for key, item in value.items()}
        return {"keys": ", ".join(sorted(items)), "items": items}
    if isinstance(value, partial):
        return {"partial": _plain([value.func, value.args, value.keywords])}
    if inspect.isclass(value) or hasattr(value, "__name__"):
        return {"object": value.__name__}
    if dataclasses.is_dataclass(value):
        return {"object": type(value).__name__, "fields": _fields(value)}
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    return {"object": str(value) if isinstance(value, np.dtype) else type(value).__name__}


def _arguments(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What JSON could not hold keeps its default, and the caller compares the outcome."""

    def is_whole(value: Any) -> bool:
        return all(map(is_whole, value)) if isinstance(value, list) else not isinstance(value, dict)

    def hashable(value: Any) -> Any:
        return tuple(map(hashable, value)) if isinstance(value, list) else value

    return {name: hashable(value) for name, value in settings.items() if is_whole(value)}


def _require_offered(names: Mapping[str, str], offered: Mapping[str, type], source: str) -> None:
    """`names` go by the flag that offers each."""
    own = {flag: name.removeprefix(OWN) for flag, name in names.items() if name.startswith(OWN)}
    if any(OWN + name not in offered for name in own.values()):
        flags = " ".join(f"{flag} MODULE:{name}" for flag, name in own.items())
        advice = either(
            command=f"add {flags}, where MODULE is mine for a file mine.py",
            python=f"pass method=[{', '.join(own.values())}]",
        )
        raise InputError(f"{source} was made with your own {' and '.join(own.values())}; {advice}")


def _look_up(name: str, table: Mapping[str, Any]) -> Any:
    if name not in table:
        raise InputError(f"this model needs {name}, which this release lacks; upgrade fsl-jax")
    return table[name]
