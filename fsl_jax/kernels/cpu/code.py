"""Loops, vectors and arrays that write LLVM's instructions, in the way that JAX traces a function.

`for i in code.range(n)` runs its body once, and writes a loop. A loop over Python's own `range`
writes its body each time. All shapes are known, and all arithmetic is in float32.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from llvmlite import ir

from fsl_jax.kernels.cpu.target import Target

FLOAT, POINTER = ir.FloatType(), ir.PointerType()
INT16, INT32, INT64 = ir.IntType(16), ir.IntType(32), ir.IntType(64)
# "packed" is two bfloat16 values in the place of one float32, as a product reads them.
STORED_AS = {"float32": FLOAT, "bfloat16": INT16, "packed": FLOAT}
MAY_FUSE = ["contract"]  # a multiplication with an addition


class Code:
    """The function that is being written. Its vectors have `lanes` values."""

    def __init__(self, builder: ir.IRBuilder, target: Target, lanes: int) -> None:
        self.builder, self.target, self.lanes = builder, target, lanes

    def range(self, start: Position, stop: Position, step: int = 1) -> Iterator[Integer]:
        build, before = self.builder, self.builder.block
        first, last = self.integer(start).value, self.integer(stop).value
        test, body, after = (build.append_basic_block() for _ in range(3))
        build.branch(test)
        build.position_at_end(test)
        counter = build.phi(INT64)
        counter.add_incoming(first, before)
        build.cbranch(build.icmp_signed("<", counter, last), body, after)
        build.position_at_end(body)
        yield Integer(self, counter)
        counter.add_incoming((Integer(self, counter) + step).value, build.block)
        build.branch(test)
        build.position_at_end(after)

    def vectors(self, values: int) -> Iterator[Integer]:
        """The start of each vector among so many values."""
        return self.range(0, values, self.lanes)

    def when(self, condition: Truth) -> AbstractContextManager[Any]:
        return self.builder.if_then(condition.value)

    def integer(self, number: Position) -> Integer:
        return number if isinstance(number, Integer) else Integer(self, INT64(int(number)))

    def vector(self, number: Vector | float) -> Vector:
        if isinstance(number, Vector):
            return number
        return Vector(self, self.of_lanes(FLOAT)([float(number)] * self.lanes))

    def of_lanes(self, element: ir.Type) -> ir.VectorType:
        return ir.VectorType(element, self.lanes)

    def local(self, *shape: int, dtype: str = "float32") -> View:
        """A small array. If every index into it is a Python number, it stays in registers."""
        with self.builder.goto_entry_block():
            space = self.builder.alloca(ir.ArrayType(STORED_AS[dtype], math.prod(shape)))
        space.type, space.align = POINTER, 64
        return View.dense(self, space, shape, dtype)

    def call(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        """A function of LLVM's or of the C library."""
        module, signature = (
            self.builder.module,
            ir.FunctionType(result, [a.type for a in arguments]),
        )
        function = module.globals.get(name) or ir.Function(module, signature, name)
        return self.builder.call(function, arguments)


@dataclass(frozen=True)
class Truth:
    """Of an index, or of each lane of a vector."""

    code: Code
    value: ir.Value

    def __and__(self, other: Truth) -> Truth:
        return Truth(self.code, self.code.builder.and_(self.value, other.value))

    def choose(self, if_true: Any, if_false: Any) -> Any:
        """Between two indices, two vectors or two arrays of one shape."""
        chosen = self.code.builder.select(self.value, if_true.value, if_false.value)
        return replace(if_true, value=chosen)


@dataclass(frozen=True)
class Integer:
    code: Code
    value: ir.Value

    def __add__(self, other: Position) -> Integer:
        return self._with("add", other)

    def __sub__(self, other: Position) -> Integer:
        return self._with("sub", other)

    def __mul__(self, other: Position) -> Integer:
        return self._with("mul", other)

    def __floordiv__(self, other: int) -> Integer:
        return self._with("udiv", other)

    def __mod__(self, other: int) -> Integer:
        return self._with("urem", other)

    def within(self, limit: Position) -> Truth:
        """0 <= self < limit."""
        limit = self.code.integer(limit)
        return Truth(self.code, self.code.builder.icmp_unsigned("<", self.value, limit.value))

    def _with(self, operation: str, other: Position) -> Integer:
        write = getattr(self.code.builder, operation)
        return Integer(self.code, write(self.value, self.code.integer(other).value))


Position = Integer | int


@dataclass(frozen=True)
class Vector:
    code: Code
    value: ir.Value

    def __add__(self, other: Vector | float) -> Vector:
        return self._with("fadd", other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self._with("fsub", other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._with("fmul", other)

    def __gt__(self, other: Vector | float) -> Truth:
        other = self.code.vector(other)
        return Truth(self.code, self.code.builder.fcmp_ordered(">", self.value, other.value))

    def _with(self, operation: str, other: Vector | float) -> Vector:
        write = getattr(self.code.builder, operation)
        return Vector(self.code, write(self.value, self.code.vector(other).value, flags=MAY_FUSE))


@dataclass(frozen=True)
class View:
    """An array. Indexing reads or writes the vector that starts there, and `at` gives a part."""

    code: Code
    value: ir.Value  # its address
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    dtype: str

    @staticmethod
    def dense(code: Code, address: ir.Value, shape: Sequence[int], dtype: str) -> View:
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return View(code, address, tuple(shape), strides, dtype)

    def at(self, *indices: Position) -> View:
        """The part at these leading indices. With all of them, the row from that element on."""
        address, element = self.value, STORED_AS[self.dtype]
        for index, stride in zip(indices, self.strides[: len(indices)], strict=True):
            offset = self.code.integer(index * stride).value
            address = self.code.builder.gep(address, [offset], source_etype=element)
        rest = slice(min(len(indices), len(self.shape) - 1), None)
        return View(self.code, address, self.shape[rest], self.strides[rest], self.dtype)

    def seen_as(self, *shape: int) -> View:
        """A dense array that starts where this one does."""
        return View.dense(self.code, self.value, shape, self.dtype)

    def cut_to(self, *shape: int) -> View:
        """The first so many elements along each axis."""
        return replace(self, shape=shape)

    def transposed(self, *axes: int) -> View:
        shape, strides = (tuple(of[axis] for axis in axes) for of in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def __getitem__(self, indices: Position | tuple[Position, ...]) -> Vector:
        code, stored = self.code, self.code.of_lanes(STORED_AS[self.dtype])
        value = code.builder.load(self._address(indices), typ=stored, align=1)
        return Vector(code, _widened(code, value) if self.dtype == "bfloat16" else value)

    def __setitem__(self, indices: Position | tuple[Position, ...], vector: Vector | float) -> None:
        code, value = self.code, self.code.vector(vector).value
        value = _rounded(code, value) if self.dtype == "bfloat16" else value
        code.builder.store(value, self._address(indices), align=1)

    def repeated(self, *indices: Position) -> Vector:
        """One float32 or one packed value, in every lane."""
        code, build = self.code, self.code.builder
        number, empty = build.load(self._address(indices), typ=FLOAT), code.of_lanes(FLOAT)(None)
        first = build.insert_element(empty, number, INT32(0))
        return Vector(code, build.shuffle_vector(first, empty, code.of_lanes(INT32)(None)))

    def clear(self) -> None:
        """Fill a dense array with zeros."""
        arguments = self.value, ir.IntType(8)(0), self._bytes(), ir.IntType(1)(0)
        self.code.call("llvm.memset.p0.i64", ir.VoidType(), *arguments)

    def copy_from(self, source: View) -> None:
        """Fill a dense array with the elements that start at `source`."""
        arguments = self.value, source.value, self._bytes(), ir.IntType(1)(0)
        self.code.call("llvm.memcpy.p0.p0.i64", ir.VoidType(), *arguments)

    def _address(self, indices: Position | tuple[Position, ...]) -> ir.Value:
        return self.at(*(indices if isinstance(indices, tuple) else (indices,))).value

    def _bytes(self) -> ir.Value:
        return INT64(math.prod(self.shape) * (2 if self.dtype == "bfloat16" else 4))


def _widened(code: Code, halves: ir.Value) -> ir.Value:
    """A bfloat16 is the upper half of a float32."""
    words = code.of_lanes(INT32)
    bits = code.builder.shl(code.builder.zext(halves, words), words([16] * code.lanes))
    return code.builder.bitcast(bits, code.of_lanes(FLOAT))


def _rounded(code: Code, floats: ir.Value) -> ir.Value:
    """To the nearest bfloat16, and on a tie to the even one."""
    build, words, halves = code.builder, code.of_lanes(INT32), code.of_lanes(INT16)
    if code.target.multiplies_bfloat16 and code.lanes == 16:
        return code.call("llvm.x86.avx512bf16.cvtneps2bf16.512", halves, floats)
    one, half, sixteen = (words([number] * code.lanes) for number in (1, 0x7FFF, 16))
    bits = build.bitcast(floats, words)
    odd = build.and_(build.lshr(bits, sixteen), one)
    return build.trunc(build.lshr(build.add(bits, build.add(half, odd)), sixteen), halves)
