"""The matrix product, on blocks that stay in the registers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from llvmlite import ir

from fsl_jax.kernels.cpu import target
from fsl_jax.kernels.cpu.code import FLOAT, INT16, INT32, Code, Position, Vector, View


def multiplied_as(dtype: Any) -> str:
    """Without an instruction for bfloat16, its values are widened first."""
    is_fast = dtype == jnp.bfloat16 and target.host().multiplies_bfloat16
    return "bfloat16" if is_fast else "float32"


def panel_width(code: Code, columns: int) -> int:
    """How many columns of the result are computed together."""
    vectors, most = columns // code.lanes, 5 if code.target.registers == 32 else 2
    return code.lanes * max(n for n in range(1, most + 1) if vectors % n == 0)


def in_panels(matrix: View) -> View:
    """A dense (inner, columns) matrix, as (panels, inner, width)."""
    inner, columns = matrix.shape
    width = panel_width(matrix.code, columns)
    return matrix.seen_as(inner, columns // width, width).transposed(1, 0, 2)


def multiply(code: Code, left: View, right: View, result: View, *, add: bool = False) -> None:
    """`result = left @ right`, or `+=`. `right` is (panels, inner, width); `left` has any strides.

    Both hold float32 values, or both hold bfloat16 values that are packed along the inner axis.
    """
    (rows, inner), (panels, _, width) = left.shape, right.shape
    starts = range(0, width, code.lanes)
    # Each row takes a register for each vector, beside one row of `right` and a value of `left`.
    most = (code.target.registers - 1) // len(starts) - 1
    for panel in code.range(0, panels):
        for top, count in _blocks_of_rows(code, rows, min(most, 8)):
            sums, places = code.local(count, width), [(r, c) for r in range(count) for c in starts]
            for row, column in places:
                sums[row, column] = result[top + row, panel * width + column] if add else 0.0
            for step in code.range(0, inner):
                factors = [right[panel, step, column] for column in starts]
                for row in range(count):
                    value = left.repeated(top + row, step)
                    for column, factor in zip(starts, factors, strict=True):
                        sums[row, column] = _added(sums[row, column], value, factor, left.dtype)
            for row, column in places:
                result[top + row, panel * width + column] = sums[row, column]


def packed_along_rows(matrix: View) -> View:
    """A dense bfloat16 matrix, seen with the neighbours in a row packed. Float32 stays as it is."""
    if matrix.dtype != "bfloat16":
        return matrix
    return replace(matrix, dtype="packed").seen_as(*matrix.shape[:-1], matrix.shape[-1] // 2)


def packed_along_columns(matrix: View, space: View) -> View:
    """A bfloat16 matrix, copied to `space` with the neighbours in a column packed."""
    if matrix.dtype != "bfloat16":
        return matrix
    code, (rows, columns) = matrix.code, matrix.shape
    packed, build = replace(space, dtype="packed").seen_as(rows // 2, columns), code.builder
    order = [lane + half * code.lanes for lane in range(code.lanes) for half in range(2)]
    for row in code.range(0, rows // 2):
        for column in code.vectors(columns):
            above, below = (
                build.load(matrix.at(row * 2 + n, column).value, typ=code.of_lanes(INT16), align=1)
                for n in range(2)
            )
            mixed = build.shuffle_vector(above, below, ir.VectorType(INT32, len(order))(order))
            packed[row, column] = Vector(code, build.bitcast(mixed, code.of_lanes(FLOAT)))
    return packed


def _blocks_of_rows(code: Code, rows: int, most: int) -> Iterator[tuple[Position, int]]:
    """The first row of each block, and its size. Equal blocks are preferred, as they share code."""
    size = next((n for n in range(most, most // 2, -1) if rows % n == 0), min(most, rows))
    for top in code.range(0, rows - rows % size, size):
        yield top, size
    if rows % size:
        yield rows - rows % size, rows % size


def _added(total: Vector, a: Vector, b: Vector, dtype: str) -> Vector:
    if dtype == "float32":
        return total + a * b
    code = total.code
    packed = [code.builder.bitcast(each.value, code.of_lanes(INT32)) for each in (a, b)]
    instruction = "llvm.x86.avx512bf16.dpbf16ps.512"
    return Vector(code, code.call(instruction, total.value.type, total.value, *packed))
