"""Batch norm and its ReLU. The sums over a batch are ours, as XLA takes them in several passes."""

import math
from collections.abc import Callable, Iterator

import jax.numpy as jnp
from jax import Array

from fsl_jax.kernels.cpu.code import Code, Integer, View
from fsl_jax.kernels.cpu.launch import Buffer, Part, division_of, launch
from fsl_jax.kernels.plain import Maps, activate


def powers(maps: Maps) -> Array:
    return powers_from(_sums_by_image(_powers, [maps]), maps.shape)


def powers_from(sums: Array, shape: tuple[int, ...]) -> Array:
    """From each image's sums of its values and of their squares, in maps of this shape."""
    return sums.sum(0) / math.prod(shape[:3])


def powers_gradients(maps: Maps, for_powers: Array) -> tuple[Maps]:
    shift, gain = through_powers(for_powers, maps.shape)
    return (activate(maps, gain, shift, leak=1),)


def through_powers(for_powers: Array, shape: tuple[int, ...]) -> Array:
    """`shift, gain`, where the gradient that the maps get is `shift + gain * maps`."""
    return for_powers * jnp.array([[1], [2]], jnp.float32) / math.prod(shape[:3])


def activation(maps: Maps, gain: Array, shift: Array, *, leak: float) -> Maps:
    return activate(maps, gain, shift, leak)


def activation_gradients(
    maps: Maps, gain: Array, shift: Array, gradient: Maps, *, leak: float
) -> tuple[Maps, Array, Array]:
    sums = _sums_by_image(_activation_sums, [maps, gain, shift, gradient], leak=leak)
    for_shift, for_gain = sums.sum(0)
    rises = activate(maps.astype(jnp.float32), gain, shift, leak=1) > 0
    factor = jnp.where(rises, 1.0, leak) * gain[None, None, None]
    return gradient.astype(jnp.float32) * factor, for_gain, for_shift


def _sums_by_image(write: Callable[..., None], arrays: list[Array], **settings: float) -> Array:
    """Each image has sums of its own, which keeps them short, and free of the count of threads."""
    batch, *_, channels = arrays[0].shape
    sums = [Buffer((batch, 2, channels))]
    return launch(write, arrays, sums, division_of(arrays[0]), **settings)[0]


def _powers(code: Code, part: Part, maps: View, sums: View) -> None:
    for image, place, channel in _each_vector(code, part, maps, sums):
        value = maps[image, 0, place, channel]
        sums[image, 0, channel] += value
        sums[image, 1, channel] += value * value


def _activation_sums(code: Code, part: Part, *arrays: View, leak: float) -> None:
    maps, gain, shift, gradient, sums = arrays
    for image, place, channel in _each_vector(code, part, maps, sums):
        value, passed = maps[image, 0, place, channel], gradient[image, 0, place, channel]
        passed = (value * gain[channel] + shift[channel] > 0).choose(passed, passed * leak)
        sums[image, 0, channel] += passed
        sums[image, 1, channel] += passed * value


def _each_vector(
    code: Code, part: Part, maps: View, sums: View
) -> Iterator[tuple[Integer, Integer, Integer]]:
    """An image, a place in it as if it were one long row, and a channel."""
    batch, height, width, channels = maps.shape
    for image in part.share_of(batch):
        sums.at(image).clear()
        for place in code.range(0, height * width):
            for channel in code.vectors(channels):
                yield image, place, channel
