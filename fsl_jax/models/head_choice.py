"""Which head a request means for a model, and the features that it reads."""

from typing import Any

import numpy as np

from fsl_jax.errors import InputError
from fsl_jax.heads import HEADS, Head
from fsl_jax.heads.auto.regression import Settings
from fsl_jax.models.model import Model, embed_layers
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
    """All that any head may read."""
    return embed_layers(model, images) if model.is_pretrained else model.embed(images)


def usual_features(model: Model, features: Any) -> Any:
    """What `model.embed` gives, out of what `embed_all` gives."""
    return features[:, -record_of(model).sizes[-1] :] if model.is_pretrained else features


def part_sizes(model: Model, features: np.ndarray) -> tuple[int, ...]:
    """A classifier of version 1 holds the usual features alone."""
    size = int(np.prod(features.shape[1:]))
    layered = model.is_pretrained and size == sum(record_of(model).sizes)
    return record_of(model).sizes if layered else (size,)
