"""The function that XLA calls, which shares a routine's parts among XLA's threads.

The layouts are those of `xla/ffi/api/c_api.h` in jaxlib, counted in 64-bit words.
"""

import os
import re
from functools import cache
from pathlib import Path

import jax
from llvmlite import ir

from fsl_jax.kernels.cpu.code import INT32, INT64, POINTER, Code, Integer
from fsl_jax.kernels.cpu.target import Target

FRAME_EXTENSION, FRAME_API, FRAME_CONTEXT, FRAME_ARGUMENTS, FRAME_RESULTS = 1, 2, 3, 9, 14
EXTENSION_KIND, EXTENSION_METADATA, IS_METADATA = 1, 3, 1
METADATA_VERSION, BUFFER_DATA, API_SCHEDULE = 3, 3, 17

# The words of a job, which its threads share. The buffers' addresses follow.
PARTS_TAKEN, PARTS_DONE, HOLDERS, BUFFERS = range(4)
YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"


def write_handler(
    routine: ir.Function, name: str, target: Target, inputs: int, parts: int
) -> ir.Function:
    """`routine(part, *buffers)` is run once for each part. The first buffers are XLA's inputs."""
    handler = ir.Function(routine.module, ir.FunctionType(POINTER, [POINTER]), name)
    code, (frame,) = _begun(handler, target), handler.args
    _answer_for_metadata(code, frame)
    places = [(FRAME_ARGUMENTS, n) for n in range(inputs)]
    places += [(FRAME_RESULTS, n) for n in range(len(routine.args) - 1 - inputs)]
    buffers = [_follow(code, frame, *place, BUFFER_DATA) for place in places]
    if parts == 1:
        code.builder.call(routine, [INT64(0), *buffers])
    else:
        _share(code, frame, routine, buffers, parts)
    code.builder.ret(POINTER(None))  # no error
    return handler


def _answer_for_metadata(code: Code, frame: ir.Value) -> None:
    """XLA calls a handler once with no buffers, to ask which version of the interface it speaks."""
    build, extension = code.builder, _follow(code, frame, FRAME_EXTENSION)
    with build.if_then(build.icmp_unsigned("!=", extension, POINTER(None))):
        kind = build.load(_word(code, extension, EXTENSION_KIND), typ=INT32)
        with build.if_then(build.icmp_unsigned("==", kind, INT32(IS_METADATA))):
            version = _word(code, _follow(code, extension, EXTENSION_METADATA), METADATA_VERSION)
            build.store(ir.ArrayType(INT32, 2)([0, _minor_version()]), version)
            build.ret(POINTER(None))


def _share(
    code: Code, frame: ir.Value, routine: ir.Function, buffers: list[ir.Value], parts: int
) -> None:
    """This thread takes parts too, so it never waits for a helper that has not begun.

    Such a helper may begin after the call has returned. So the last holder of the job frees it.
    """
    build, words = code.builder, [INT64(0), INT64(0), INT64(parts), *buffers]
    job = code.call("malloc", POINTER, INT64(8 * len(words)))
    _fill(code, job, words)
    helper = ir.Function(routine.module, ir.FunctionType(ir.VoidType(), [POINTER]), "helper")
    helper.linkage, helping = "internal", _begun(helper, code.target)
    _take_parts(helping, helper.args[0], routine, parts)
    _let_go(helping, helper.args[0])
    helping.builder.ret_void()

    # XLA_FFI_ThreadPool_Schedule_Args, after the first word, which is its size.
    fields = [POINTER(None), _follow(code, frame, FRAME_CONTEXT), helper, job]
    size = 8 * (1 + len(fields))
    request = code.local(size // 4).value
    _fill(code, request, [INT64(size), *fields])
    schedule = _follow(code, frame, FRAME_API, API_SCHEDULE)
    schedule.type = ir.FunctionType(POINTER, [POINTER]).as_pointer()
    for _ in code.range(1, parts):
        error = build.call(schedule, [request])
        with build.if_then(build.icmp_unsigned("!=", error, POINTER(None))):
            _let_go(code, job)  # for the helper that will not come
    _take_parts(code, job, routine, parts)

    waiting, finished = build.append_basic_block(), build.append_basic_block()
    build.branch(waiting)
    build.position_at_end(waiting)
    with code.when(_add(code, job, PARTS_DONE, 0).within(parts)):
        code.call(YIELD, INT32)
        build.branch(waiting)
    build.branch(finished)
    build.position_at_end(finished)
    _let_go(code, job)


def _take_parts(code: Code, job: ir.Value, routine: ir.Function, parts: int) -> None:
    for _ in code.range(0, parts):
        part = _add(code, job, PARTS_TAKEN, 1)
        with code.when(part.within(parts)):
            buffers = [_follow(code, job, BUFFERS + n) for n in range(len(routine.args) - 1)]
            code.builder.call(routine, [part.value, *buffers])
            _add(code, job, PARTS_DONE, 1)


def _let_go(code: Code, job: ir.Value) -> None:
    with code.when(_add(code, job, HOLDERS, -1).within(2)):
        code.call("free", ir.VoidType(), job)


def _add(code: Code, job: ir.Value, counter: int, amount: int) -> Integer:
    """Atomically. The result is the value from before."""
    address = _word(code, job, counter)
    return Integer(code, code.builder.atomic_rmw("add", address, INT64(amount), "acq_rel"))


def _begun(function: ir.Function, target: Target) -> Code:
    return Code(ir.IRBuilder(function.append_basic_block()), target, lanes=1)


def _word(code: Code, record: ir.Value, number: int) -> ir.Value:
    return code.builder.gep(record, [INT64(number)], source_etype=INT64)


def _follow(code: Code, record: ir.Value, *words: int) -> ir.Value:
    """The address in a word of a record, then that in a word of what it points to, and so on."""
    for number in words:
        record = code.builder.load(_word(code, record, number), typ=POINTER)
    return record


def _fill(code: Code, record: ir.Value, words: list[ir.Value]) -> None:
    for number, value in enumerate(words):
        code.builder.store(value, _word(code, record, number))


@cache
def _minor_version() -> int:
    """The installed one, since the layouts change only with the major version, which XLA checks."""
    header = Path(jax.ffi.include_dir(), "xla", "ffi", "api", "c_api.h").read_text("utf-8")
    return int(re.findall(r"#define XLA_FFI_API_MINOR (\d+)", header)[0])
