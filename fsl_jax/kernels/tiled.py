"""Winograd's convolution one tile at a time, for maps that are too large for the CPU's cache.

A tile's spectra never leave the cache, and the gradient keeps only the maps, not their spectra.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from fsl_jax.kernels.plain import Kernel, Maps
from fsl_jax.kernels.winograd import LARGEST_TILE, times, transforms

Carried = tuple[Array, ...]  # the result, and for a gradient both spectra of a row of tiles


class Tiles(NamedTuple):
    """Along one axis, a row for each tile. The last one overlaps its neighbour, to stay inside."""

    reads: Array  # its first input
    writes: Array  # its first output
    into: Array  # from inputs to points, with the padding folded in
    back: Array  # from points to outputs
    once: Array  # from outputs to points, without those that the neighbour has


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve(maps: Maps, kernel: Kernel, padding: int) -> Maps:
    return _sweep(maps, kernel, padding)[0]


def _backward(padding: int, saved: tuple[Maps, Kernel], gradient: Maps) -> tuple[Maps, Kernel]:
    """Both gradients come from one convolution of `gradient`, by the kernel turned around."""
    maps, kernel = saved
    for_maps, for_turned = _sweep(gradient, _turned(kernel), 2 - padding, maps)
    return for_maps, _turned(for_turned)


convolve.defvjp(lambda maps, kernel, pad: (convolve(maps, kernel, pad), (maps, kernel)), _backward)


def _sweep(
    maps: Maps, kernel: Kernel, padding: int, weights: Maps | None = None
) -> tuple[Maps, Kernel]:
    """The convolution, and the kernel's gradient of its sum under `weights`, if they are given."""
    height, width, batch, channels = maps.shape
    (rows, rows_filter), (columns, columns_filter) = _tiles(height, padding), _tiles(width, padding)
    to_filters = np.kron(rows_filter, columns_filter)
    points, outputs = len(to_filters), kernel.shape[-1]
    filters = times(to_filters, kernel.reshape(9, -1)).reshape(points, channels, outputs)
    shape = (height + 2 * padding - 2, width + 2 * padding - 2, batch, outputs)

    def spectra_of(source: Maps, corner: tuple[Array, Array], down: Array, across: Array) -> Array:
        size = (down.shape[1], across.shape[1], *source.shape[2:])
        window = lax.dynamic_slice(source, (*corner, 0, 0), size, allow_negative_indices=False)
        return _both_axes(down, across, window).reshape(points, batch, -1)

    def of_tile(row: Tiles, number: Array, carried: Carried) -> Carried:
        column = Tiles(*(part[number] for part in columns))
        corner = row.writes, column.writes
        spectra = spectra_of(maps, (row.reads, column.reads), row.into, column.into)
        tile = _both_axes(row.back, column.back, spectra @ filters)
        result = _place(carried[0], tile.reshape(*tile.shape[:2], batch, -1), (*corner, 0, 0))
        if weights is None:
            return (result,)
        both = spectra, spectra_of(weights, corner, row.once, column.once)
        pairs = zip(carried[1:], both, strict=True)
        return result, *(_place(kept, new, (0, number * batch, 0)) for kept, new in pairs)

    def of_row(state: tuple[Carried, Array], row: Tiles) -> tuple[tuple[Carried, Array], None]:
        carried, total = lax.fori_loop(0, count, partial(of_tile, row), state[0]), state[1]
        if weights is not None:  # one product for a row costs less than one for each tile
            total += carried[1].swapaxes(1, 2) @ carried[2]
        return (carried, total), None

    count, kept_widths = len(columns.reads), () if weights is None else (channels, outputs)
    shapes = shape, *((points, count * batch, size) for size in kept_widths)
    start = tuple(jnp.zeros(each, maps.dtype) for each in shapes), jnp.zeros_like(filters)
    (carried, total), _ = lax.scan(of_row, start, rows)
    return carried[0], times(to_filters.T, total.reshape(points, -1)).reshape(kernel.shape)


def _tiles(size: int, padding: int) -> tuple[Tiles, np.ndarray]:
    """The tiles of one axis, and the transform of the filter."""
    outputs = size + 2 * padding - 2
    tile = math.ceil(outputs / math.ceil(outputs / LARGEST_TILE))
    into, to_filter, back = transforms(tile + 2, 0)
    firsts, window = np.arange(0, outputs, tile), min(size, tile + 2)
    writes = np.minimum(firsts, outputs - tile)
    reads = np.clip(writes - padding, 0, size - window)
    shifted = [into @ np.eye(tile + 2, window, shift) for shift in writes - padding - reads]
    once = [back.T * (np.arange(tile) >= shared) for shared in firsts - writes]
    parts = reads, writes, np.array(shifted), np.array([back] * len(writes)), np.array(once)
    return Tiles(*map(jnp.asarray, parts)), to_filter


def _both_axes(down: Array, across: Array, stack: Array) -> Array:
    halfway = times(down, stack.reshape(down.shape[1], -1))
    return times(across, halfway.reshape(len(down), across.shape[1], -1))


def _place(whole: Array, part: Array, corner: tuple[Array | int, ...]) -> Array:
    return lax.dynamic_update_slice(whole, part, corner, allow_negative_indices=False)


def _turned(kernel: Kernel) -> Kernel:
    return kernel[::-1, ::-1].swapaxes(2, 3)
