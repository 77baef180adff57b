"""Calling an encoder, whether it is written in Flax's linen or in NNX."""

import inspect
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import flax.linen as nn
from jax import Array


def encode(encoder: nn.Module, images: Array, train: bool) -> Array:
    if _is_nnx(encoder):
        return encoder(images, train, nnx_method=_call_nnx)
    return encoder(images, train) if _takes_train(encoder) else encoder(images)


def as_encoder(kind: Any, **settings: Any) -> nn.Module:
    """An instance of a linen class, or the bridge to an NNX class."""
    if issubclass(kind, nn.Module):
        return kind(**settings)
    from flax import nnx

    return nnx.bridge.to_linen(kind, **settings)


def without_dropout() -> AbstractContextManager[None]:
    """For an encoder that runs as in training only to get the batch's statistics."""

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        if context.method_name == "__call__" and isinstance(context.module, nn.Dropout):
            return args[0] if args else kwargs["inputs"]
        if kwargs.get("nnx_method") is _call_nnx:
            kwargs = kwargs | {"nnx_method": partial(_call_nnx, dropout=False)}
        return call(*args, **kwargs)

    return nn.intercept_methods(intercept)


def _is_nnx(encoder: Any) -> bool:
    nnx = sys.modules.get("flax.nnx")  # slow to import, and loaded if anyone uses it
    return nnx is not None and isinstance(encoder, nnx.bridge.ToLinen)


def _takes_train(module: Any) -> bool:
    parameters = inspect.signature(module.__call__).parameters.values()
    return len(parameters) > 1 or any(each.kind == each.VAR_POSITIONAL for each in parameters)


def _call_nnx(module: Any, images: Array, train: bool, dropout: bool = True) -> Array:
    """A module that takes no `train` is switched by its own `train()` and `eval()`."""
    from flax import nnx

    if not dropout:
        module.set_attributes(nnx.filterlib.OfType(nnx.Dropout), rate=0.0, raise_if_not_found=False)
    if _takes_train(module):
        return module(images, train)
    (module.train if train else module.eval)()
    return module(images)
