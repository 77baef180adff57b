"""Compiling a routine for the shapes at hand, and calling it through JAX's FFI."""

import hashlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from llvmlite import binding, ir

from fsl_jax.kernels.cpu import target
from fsl_jax.kernels.cpu.code import INT64, POINTER, Code, Integer, View
from fsl_jax.kernels.cpu.handler import write_handler
from fsl_jax.system.processor import cores

VALUES_A_PART = 2**17  # fewer do not repay waking a thread

_lock = threading.Lock()
_engines: dict[str, binding.ExecutionEngine] = {}  # each owns the machine code of one routine


class Buffer(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any = jnp.float32


@dataclass(frozen=True)
class Part:
    """One of the `count` shares of a routine's work, which may run at the same time."""

    number: Integer
    count: int

    def bounds(self, total: int) -> tuple[Integer, Integer]:
        return self.number * total // self.count, (self.number + 1) * total // self.count

    def share_of(self, total: int) -> Iterator[Integer]:
        return self.number.code.range(*self.bounds(total))


class Division(NamedTuple):
    """Of a routine's work, among threads and among the lanes of a vector."""

    parts: int
    lanes: int


def division_of(array: Array | Buffer) -> Division:
    """Threads share the first axis, and vectors the last. Devices side by side divide the cores."""
    threads = cores() // max(1, jax.sharding.get_abstract_mesh().size)
    parts = min(threads, array.shape[0], math.prod(array.shape) // VALUES_A_PART)
    return Division(max(1, parts), math.gcd(array.shape[-1], target.host().lanes))


def launch(
    write: Callable[..., None],
    inputs: Sequence[Array],
    outputs: Sequence[Buffer],
    division: Division,
    **settings: Any,
) -> Sequence[Array]:
    """The outputs of the routine that `write(code, part, *inputs, *outputs, **settings)` writes.

    Space to work in is a further output, which the caller ignores.
    """
    arrays: list[Array | Buffer] = [*inputs, *outputs]
    buffers = [Buffer(each.shape, jnp.dtype(each.dtype).name) for each in arrays]
    host = target.host()
    facts = write.__module__, buffers, len(inputs), division, settings, host
    name = f"fsl_jax{write.__name__}_{hashlib.sha256(repr(facts).encode()).hexdigest()[:16]}"
    with _lock:
        if name not in _engines:
            routine = _written(write, buffers, host, division, settings)
            write_handler(routine, name, host, len(inputs), division.parts)
            _engines[name] = engine = _compiled(routine.module, host)
            handler = jax.ffi.pycapsule(engine.get_function_address(name))
            jax.ffi.register_ffi_target(name, handler, platform="cpu")
    return jax.ffi.ffi_call(name, [jax.ShapeDtypeStruct(*each) for each in outputs])(*inputs)


def _written(
    write: Callable[..., None],
    buffers: Sequence[Buffer],
    host: target.Target,
    division: Division,
    settings: dict[str, Any],
) -> ir.Function:
    signature = ir.FunctionType(ir.VoidType(), [INT64, *[POINTER] * len(buffers)])
    routine = ir.Function(ir.Module(), signature, "routine")
    routine.linkage = "internal"
    routine.attributes.add("noinline")
    code = Code(ir.IRBuilder(routine.append_basic_block()), host, division.lanes)
    number, *addresses = routine.args
    for address in addresses:
        address.add_attribute("noalias")
    arrays = [View.dense(code, a, *each) for a, each in zip(addresses, buffers, strict=True)]
    write(code, Part(Integer(code, number), division.parts), *arrays, **settings)
    code.builder.ret_void()
    return routine


def _compiled(written: ir.Module, host: target.Target) -> binding.ExecutionEngine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(host.triple).create_target_machine(
        host.name, host.features, jit=True
    )
    written.triple, written.data_layout = host.triple, str(machine.target_data)
    module = binding.parse_assembly(str(written))
    module.verify()
    # The routines are written with their own vectors and unrolling.
    tuning = binding.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    engine = binding.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    return engine
