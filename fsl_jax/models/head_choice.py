"""Which head a name means for an encoder."""

import dataclasses

import numpy as np

from fsl_jax.errors import InputError
from fsl_jax.features import Features
from fsl_jax.heads import HEADS, Auto, Head, Parts
from fsl_jax.heads.averaged import Averaged
from fsl_jax.heads.names import ClassNames
from fsl_jax.models.backbones import record_of
from fsl_jax.models.class_names import READS_NAMES, reads_names
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.ensemble import Ensemble, shares_of
from fsl_jax.models.own_scoring import Adapting, OwnScoring, own_scoring
from fsl_jax.naming import argument

AUTO, OWN = "auto", "model"
BY_NAME = HEADS | {"parts": Parts}
NAMES: dict[type, str] = dict.fromkeys([Auto, Averaged, ClassNames], AUTO)
NAMES |= dict.fromkeys([OwnScoring, Adapting], OWN)


def choose_head(encoder: Encoder, head: str | Head, use_names: bool = False) -> Head:
    """The head that a name means. `auto` is the encoder's default, which alone can `use_names`."""
    chosen = _named(encoder, head)
    if use_names and not (reads_names(encoder) and isinstance(chosen, Auto)):
        raise InputError(
            f"{argument('use_names', True)} needs a model that reads text, "
            f"{argument('model', READS_NAMES)} alone, and the head auto"
        )
    return chosen


def _named(encoder: Encoder, head: str | Head) -> Head:
    if isinstance(head, Head):
        return head
    name = encoder.default_head if head == AUTO else head
    if name == AUTO and isinstance(encoder, Ensemble):
        return Averaged(tuple(map(_auto_for, encoder.members)), shares_of(encoder))
    if name == AUTO:
        return _auto_for(encoder)
    if name == OWN:
        return own_scoring(encoder)
    if name not in BY_NAME:
        choices = ", ".join([AUTO, OWN, *BY_NAME])
        raise InputError(f"{argument('head')} must be one of {choices}, not {head}")
    return BY_NAME[name]()


def _auto_for(encoder: Encoder) -> Auto:
    return record.head if (record := record_of(encoder)) else Auto()


def suited(head: Head, encoder: Encoder, examples: Features, names: np.ndarray | None) -> Head:
    """`Auto` takes the class names, and stands back until it has a spread to measure by."""
    if not isinstance(head, Auto | Averaged):
        return head
    by_names = None if names is None else ClassNames(names)
    if len(examples) > 1 and np.ptp(examples.vector, axis=0).any():
        return dataclasses.replace(head, names=by_names) if isinstance(head, Auto) else head
    return by_names or own_scoring(encoder)


def head_name(head: Head) -> str:
    names = NAMES | {kind: name for name, kind in BY_NAME.items()}
    return names.get(type(head), type(head).__name__)


def is_transductive(head: Head, asked: bool) -> bool:
    """Whether queries affect one another. It refuses to ask that of a named inductive head."""
    if asked and isinstance(head, (*BY_NAME.values(),)) and not head.transductive:
        able = ", ".join([AUTO, *(name for name, kind in HEADS.items() if kind.transductive)])
        raise InputError(
            f"the head {head_name(head)} answers each query alone; "
            f"with {argument('transductive', True)}, {argument('head')} must be one of {able}"
        )
    return asked or head.transductive
