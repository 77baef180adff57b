"""A convolution's kernel at Winograd's points, and the way back for its gradient."""

import math
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
from jax import Array

from fsl_jax.kernels.cpu.code import Code, Integer, View
from fsl_jax.kernels.cpu.launch import Buffer, Division, Part, division_of, launch
from fsl_jax.kernels.cpu.product import packed_along_rows, panel_width
from fsl_jax.kernels.cpu.tiles import Tiling
from fsl_jax.kernels.cpu.transforms import Grid, from_points, to_points, transforms_for
from fsl_jax.kernels.plain import Kernel

ROWS_AT_ONCE = 4  # of a panel


def spectra_of(kernel: Kernel, tiling: Tiling, *, transposed: bool) -> Array:
    """The matrix of each point, laid out for `matrix_at`. A gradient takes it `transposed`."""
    taps = kernel.reshape(9, *kernel.shape[2:]).astype(jnp.float32)
    spectra = tiling.spectra(1, math.prod(kernel.shape[2:]))
    settings: dict[str, Any] = {"tiling": tiling, "transposed": transposed}
    return launch(_kernel_to_points, [taps], [spectra], _division_of(kernel), **settings)[0]


def matrix_at(spectra: View, point: Integer, inner: int, columns: int) -> View:
    """As `multiply` takes its right side."""
    width, packing = panel_width(spectra.code, columns), 2 if spectra.dtype == "bfloat16" else 1
    panels = spectra.at(0, point).seen_as(columns // width, inner // packing, width * packing)
    return packed_along_rows(panels)


def kernel_gradient(by_part: Array, kernel: Kernel, tiling: Tiling) -> Kernel:
    """From the gradients of the points' matrices, which are dense and not transposed."""
    spectra = sum(by_part[1:], by_part[0])
    taps = Buffer((9, math.prod(kernel.shape[2:])))
    (gradient,) = launch(
        _kernel_from_points, [spectra], [taps], _division_of(kernel), tiling=tiling
    )
    return gradient.reshape(kernel.shape)


def _division_of(kernel: Kernel) -> Division:
    inputs, outputs = kernel.shape[2:]
    return division_of(Buffer((inputs, 9, outputs)))


def _kernel_to_points(
    code: Code, part: Part, taps: View, spectra: View, tiling: Tiling, transposed: bool
) -> None:
    taps = taps.transposed(0, 2, 1) if transposed else taps
    (_, inner, columns), packing = taps.shape, 2 if tiling.dtype == "bfloat16" else 1
    width, pieces = panel_width(code, columns), inner // ROWS_AT_ONCE
    size, piece = ROWS_AT_ONCE * width, code.local(9, ROWS_AT_ONCE // packing, width, packing)
    for number, space in _pieces(code, part, inner * columns, size, tiling):
        top, left = number % pieces * ROWS_AT_ONCE, number // pieces * width
        run = width if packing == 1 and not transposed else 1  # values that are neighbours in both
        for tap in code.range(0, 9):
            for column in code.range(0, width, run):
                for row in range(ROWS_AT_ONCE):
                    place = piece.at(tap, row // packing, column, row % packing).seen_as(run)
                    place.copy_from(taps.at(tap, top + row, left + column))
        values, points = (
            _grid(piece.seen_as(9, size), 0),
            tiling.points_in(spectra.at(0), number * size),
        )
        to_points(code, transforms_for(tiling.height, tiling.width).kernel, values, points, space)


def _kernel_from_points(code: Code, part: Part, spectra: View, taps: View, tiling: Tiling) -> None:
    size = math.gcd(taps.shape[1], 256)
    for number, space in _pieces(code, part, taps.shape[1], size, tiling):
        points, values = tiling.points_in(spectra, number * size), _grid(taps, number * size)
        from_points(code, transforms_for(tiling.height, tiling.width).kernel, points, values, space)


def _pieces(
    code: Code, part: Part, values: int, size: int, tiling: Tiling
) -> Iterator[tuple[Integer, View]]:
    """The number of each piece of `size` values, and space to transform it in."""
    space = code.local(3 * (max(tiling.height, tiling.width) + 2), size)
    for number in part.share_of(values // size):
        yield number, space


def _grid(taps: View, start: Integer | int) -> Grid:
    return lambda row, column: taps.at(taps.code.integer(row) * 3 + column, start)
