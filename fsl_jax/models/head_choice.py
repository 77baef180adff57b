"""Which head a request means for a model, and the features that it reads."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from fsl_jax.errors import InputError
from fsl_jax.heads import HEADS, Head
from fsl_jax.heads.auto.regression import Settings
from fsl_jax.methods import embed
from fsl_jax.models.model import Model, embed_layers, layers
from fsl_jax.models.pretrained import record_of
from fsl_jax.naming import argument

AUTO, OWN = "auto", "model"


def choose_head(model: Model, head: str | Head) -> str | Head:
    """`AUTO` only for a pretrained backbone; `OWN` for the method's own scoring; or a `Head`."""
    if isinstance(head, Head) or head == OWN:
        return head
    if head == AUTO:
        return AUTO if model.is_pretrained else OWN
    if head not in HEADS:
        choices = ", ".join([AUTO, OWN, *HEADS])
        raise InputError(f"{argument('head')} must be one of {choices}, not {head}")
    return HEADS[head]()


def head_name(head: str | Head) -> str:
    names = {kind: name for name, kind in HEADS.items()}
    return head if isinstance(head, str) else names.get(type(head), type(head).__name__)


def is_transductive(head: str | Head, asked: bool) -> bool:
    """Naming a transductive head is asking for it."""
    if isinstance(head, str):
        return asked
    if asked and not head.transductive:
        able = ", ".join([AUTO, *(name for name, kind in HEADS.items() if kind.transductive)])
        raise InputError(
            f"the head {head_name(head)} is inductive; with {argument('transductive', True)}, "
            f"{argument('head')} must be one of {able}"
        )
    return head.transductive


def head_settings(model: Model) -> Settings:
    return record_of(model).head_settings if model.is_pretrained else Settings()


def embed_all(model: Model, images: np.ndarray) -> np.ndarray:
    """All that any head may read: a backbone's layers, or the pixels that a method adapts on."""
    if model.is_pretrained:
        return embed_layers(model, images)
    if model.method.adapts_encoder:
        return np.hstack([images.reshape(len(images), -1) / np.float32(255), model.embed(images)])
    return model.embed(images)


def all_features(model: Model, images: jax.Array) -> jax.Array:
    """The same as one JAX expression, of images in [0, 1]."""
    if model.is_pretrained:
        return jnp.concatenate(layers(model.method, model.variables, images), axis=1)
    features = embed(model.method, model.variables, images)
    if model.method.adapts_encoder:
        return jnp.concatenate([images.reshape(len(images), -1), features], axis=1)
    return features


def usual_features(model: Model, features: Any) -> Any:
    """What `model.embed` gives, out of what `embed_all` gives."""
    if model.is_pretrained:
        return features[:, -record_of(model).sizes[-1] :]
    return without_pixels(model, features)


def without_pixels(model: Model, features: Any) -> Any:
    pixels = math.prod(model.preprocessing.shape)
    return features[:, pixels:] if model.method.adapts_encoder else features


def part_sizes(model: Model, features: np.ndarray) -> tuple[int, ...]:
    """A classifier of version 1 holds the usual features alone."""
    size = int(np.prod(features.shape[1:]))
    layered = model.is_pretrained and size == sum(record_of(model).sizes)
    return record_of(model).sizes if layered else (size,)
