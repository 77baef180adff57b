"""The transforms of Winograd's convolution (Lavin and Gray, 2016).

A tile of the maps and the kernel are each evaluated, as polynomials, at a grid of points. Their
values there, the spectra, are multiplied point by point, and the result is turned back into a tile.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from fsl_jax.kernels.cpu.code import Code, Position, Vector, View

Grid = Callable[[Position, Position], View]  # the channels at a row and a column


class Transform(NamedTuple):
    """A (points, values) matrix for each axis of a tile."""

    down: np.ndarray
    across: np.ndarray


class Transforms(NamedTuple):
    inputs: Transform
    kernel: Transform
    outputs: Transform


def transforms_for(height: int, width: int) -> Transforms:
    """For a tile with so many outputs."""
    return Transforms(*map(Transform, _of_one_axis(height), _of_one_axis(width)))


def to_points(code: Code, transform: Transform, values: Grid, points: Grid, space: View) -> None:
    """`space` has as many channels as the grids, and room for the tile between its two axes."""
    _both_axes(code, transform, _evaluated, values, points, space, add=False)


def from_points(
    code: Code, transform: Transform, points: Grid, values: Grid, space: View, add: bool = False
) -> None:
    """The transpose of `to_points`."""
    turned = Transform(*(matrix.T for matrix in transform))
    _both_axes(code, turned, _gathered, points, values, space, add)


def _of_one_axis(outputs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count = outputs + 2
    # Points at equal angles magnify rounding least. They mirror each other, and end at infinity.
    finite = np.tan(np.pi * (np.arange(1, count) / count - 0.5))

    def powers(terms: int) -> np.ndarray:
        return np.vstack([np.vander(finite, terms, increasing=True), np.eye(terms)[-1]])

    return np.linalg.inv(powers(count)).T, powers(3), powers(outputs)


def _both_axes(
    code: Code,
    transform: Transform,
    times: Callable[[np.ndarray, list[Vector]], list[Vector]],
    source: Grid,
    target: Grid,
    space: View,
    add: bool,
) -> None:
    (rows_out, rows_in), (columns_out, columns_in) = transform.down.shape, transform.across.shape
    space = space.seen_as(rows_out, columns_in, space.shape[-1])
    for column in code.range(0, columns_in):
        places = [source(row, column) for row in range(rows_in)]
        for channel in code.vectors(space.shape[-1]):
            for row, vector in enumerate(times(transform.down, [p[channel] for p in places])):
                space[row, column, channel] = vector
    for line in code.range(0, rows_out):
        places = [target(line, n) for n in range(columns_out)]
        for channel in code.vectors(space.shape[-1]):
            vectors = times(transform.across, [space[line, n, channel] for n in range(columns_in)])
            for place, vector in zip(places, vectors, strict=True):
                place[channel] = place[channel] + vector if add else vector


def _evaluated(matrix: np.ndarray, values: list[Vector]) -> list[Vector]:
    """`matrix @ values`. The points p and −p share their even terms, and their odd ones."""
    points = {}
    for first, mirror in _mirrored(len(matrix)):
        even, odd = (_sum_of(matrix[first, n::2], values[n::2]) for n in range(2))
        points[first], points[mirror] = even + odd, even - odd
    return [points.get(n) or _sum_of(row, values) for n, row in enumerate(matrix)]


def _gathered(matrix: np.ndarray, points: list[Vector]) -> list[Vector]:
    """`matrix @ points`. Even rows take the sums of mirrored points, and odd rows differences."""
    sums, differences, matrix = list(points), list(points), matrix.copy()
    for first, mirror in _mirrored(len(points)):
        sums[first] = points[first] + points[mirror]
        differences[first] = points[first] - points[mirror]
        matrix[:, mirror] = 0
    return [_sum_of(row, differences if n % 2 else sums) for n, row in enumerate(matrix)]


def _mirrored(count: int) -> list[tuple[int, int]]:
    return [(first, count - 2 - first) for first in range((count - 1) // 2)]


def _sum_of(factors: np.ndarray, vectors: Sequence[Vector]) -> Vector:
    return reduce(add, [v * f for f, v in zip(factors, vectors, strict=True) if abs(f) > 1e-9])
