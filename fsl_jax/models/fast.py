"""Which encoders compute in int8, and the check of one that we have not measured."""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fsl_jax.batches import spread_over
from fsl_jax.data.images.opening import ImageSource
from fsl_jax.data.images.reader import Reader
from fsl_jax.errors import FewShotWarning, InputError
from fsl_jax.heads.metric import gains_of, parts_of
from fsl_jax.models.backbones import FAST, Backbone, encoder_name, record_of
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.ensemble import Ensemble, members_of, sized_for
from fsl_jax.naming import argument
from fsl_jax.networks.vit import VisionTransformer

UNCHECKED = "unchecked"  # as the origin's `FAST`: int8 is wanted, and waits for `checked_on`
MOST_CHECKED = 8
# Squared error, as a share of the features' variance. At 0.12, `siglip-base` lost under half a
# point of accuracy. At 2, `dinov2-base` was useless.
LARGEST_ERROR = 0.15


def can_run_in_int8(model: Encoder) -> bool:
    return isinstance(model, Backbone) and isinstance(model.network, VisionTransformer)


def as_member(model: Encoder) -> Encoder:
    """In an ensemble a built-in transformer saves time, so that two cost little more than one."""
    record = record_of(model) if can_run_in_int8(model) else None
    return _in_int8_at(model, record.member_size) if record else model


def made_fast(model: Encoder, smaller: bool = True) -> Encoder:
    """In int8, and with `smaller` pictures where labelling is known to lose little by it."""
    if not any(map(can_run_in_int8, members_of(model))):
        raise InputError(
            f"{argument('fast', True)} is only for pretrained transformers, such as dinov2-small, "
            "and not for a trained run, a ResNet or an ONNX file"
        )

    def fast(member: Any) -> Encoder:
        if not can_run_in_int8(member):
            return member
        if not (record := record_of(member)):
            return _with_fast(member, member.origin.get(FAST) or UNCHECKED)
        return _in_int8_at(member, record.fast_size) if smaller else _with_fast(member, True)

    return _with_each_member(model, fast)


def checked_on(model: Encoder, images: Sequence[ImageSource] | np.ndarray) -> Encoder:
    """Int8 that is still unchecked is tried on a few of the images, and kept if it holds."""
    if not any(member.origin.get(FAST) == UNCHECKED for member in members_of(model)):
        return model
    sample = spread_over(images, MOST_CHECKED)
    with warnings.catch_warnings(action="ignore"):  # the real reading tells of bad files
        groups = list(Reader(skip_unreadable=True).read(sample, model.preprocessing))
    pixels = np.array([picture.pixels for picture in itertools.chain(*groups)])

    def checked(member: Encoder) -> Encoder:
        if member.origin.get(FAST) != UNCHECKED:
            return member
        rounded = _with_fast(member, True)
        if len(pixels) < 2:
            cause = "checking int8 needs two images"
        elif int8_error(member, rounded, sized_for(member, pixels)) <= LARGEST_ERROR:
            return rounded
        else:
            cause = "int8 changes its features of these images too much"
        warnings.warn(f"{encoder_name(member)} stays in float32: {cause}", FewShotWarning, 2)
        return _with_fast(member, False)

    return _with_each_member(model, checked)


def int8_error(exact: Encoder, rounded: Encoder, pixels: np.ndarray) -> float:
    """The worst feature's squared error, as a share of its variance over the images."""
    right, found = (parts_of(model.features(pixels)) for model in (exact, rounded))
    errors = [np.sum((a - b) ** 2, axis=1).mean() for a, b in zip(right, found, strict=True)]
    return float(np.max(errors * gains_of(right)))


def _in_int8_at(model: Any, most: int) -> Encoder:
    smaller = dataclasses.replace(model.preprocessing, size=min(most, model.preprocessing.size))
    return _with_fast(dataclasses.replace(model, preprocessing=smaller), True)


def _with_fast(model: Any, fast: bool | str) -> Encoder:
    return dataclasses.replace(model, origin={**model.origin, FAST: fast})


def _with_each_member(model: Encoder, change: Callable[[Encoder], Encoder]) -> Encoder:
    if isinstance(model, Ensemble):
        return dataclasses.replace(model, members=tuple(map(change, model.members)))
    return change(model)
