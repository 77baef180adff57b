"""Where a train step's time goes on a CPU, beside the least that each operation could take."""

import math
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

from benchmarks import limits
from benchmarks.cases import CASES
from benchmarks.contender import WARM_UP_CALLS, machine
from benchmarks.jax_side import traced_step
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.kernels.cpu.launch import Buffer
from fsl_jax.kernels.cpu.tiles import tiling_for
from fsl_jax.reports.text import markdown
from fsl_jax.settings import require_range
from fsl_jax.system.processor import cores

OTHER = "other: dense layers, the loss, and Python"
NAMES = {"psum": "averaging over the cores, and waiting for the slowest"}
LABEL = re.compile(r"\w+\[[\dx]+\]|\bsampling\b|\boptimiser\b|\bpsum\b")
INSTRUCTION = re.compile(r"%(\S+) = .*? ([\w-]+)\(.*op_name=\"([^\"]*)\"")
HOLD_OTHERS = ("while", "call", "conditional")


def seconds_by_label(
    step: Any, state: Any, bank: Any, seconds: float
) -> tuple[dict[str, float], float]:
    """Each label's seconds in one step, on one device, and the whole step's."""
    labels = {
        name: NAMES.get(found[0], found[0])
        for name, kind, scopes in INSTRUCTION.findall(step.as_text())
        if (found := LABEL.search(scopes)) and kind not in HOLD_OTHERS
    }
    for _ in range(WARM_UP_CALLS):
        state, _ = jax.block_until_ready(step(state, bank))
    totals, steps = defaultdict[str, float](float), 0
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0  # it would slow the step
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            started = time.perf_counter()
            while (elapsed := time.perf_counter() - started) < seconds:
                state, _ = jax.block_until_ready(step(state, bank))
                steps += 1
        (file,) = Path(folder).rglob("*.xplane.pb")
        profile = jax.profiler.ProfileData.from_file(str(file))
    for event in (e for plane in profile.planes for line in plane.lines for e in line.events):
        if event.name in labels:
            totals[labels[event.name]] += event.duration_ns / 1e9 / steps / cores()
    return totals, elapsed / steps


def work_by_label(jaxpr: Any, repeats: int = 1) -> Iterator[tuple[str, int, int]]:
    """The label of each operation, its FLOPs in products, and the bytes of its arrays."""
    for equation in jaxpr.eqns:
        if operation := equation.params.get("operation"):
            arrays = [variable.aval for variable in (*equation.invars, *equation.outvars)]
            size = sum(array.size * array.dtype.itemsize for array in arrays)
            yield operation.label(arrays), repeats * _flops(operation, arrays), repeats * size
        for inner in jaxprs_in_params(equation.params):
            yield from work_by_label(inner, repeats * equation.params.get("length", 1))


def _flops(operation: Any, arrays: list[Any]) -> int:
    if operation.name.startswith("projection"):
        return 2 * arrays[0].size * arrays[1].shape[1] * (2 if operation.inputs else 1)
    if "convolution" not in operation.name:
        return 0
    (batch, *sides, inputs), outputs = arrays[0].shape, arrays[1].shape[-1]
    padding = dict(operation.settings).get("padding", 0)
    result = Buffer((batch, *(side + 2 * padding - 2 for side in sides), outputs), arrays[0].dtype)
    if operation.name.startswith("pooled"):  # pixels need no gradient
        return 2 * 9 * inputs * math.prod(result.shape)
    tiling = tiling_for(result, inputs, 1)
    products = batch * tiling.rows * tiling.columns * tiling.points
    return 2 * products * inputs * outputs * (2 if operation.inputs else 1)


def profile(name: str, precision: str, seconds: float, by_shape: bool) -> str:
    traced, state, bank = traced_step(CASES[name], "fsl-jax", cores(), precision)
    step, peak = traced.lower().compile(), limits.matmul_peak(precision)
    taken, whole = seconds_by_label(step, state, bank, seconds)
    peak, bandwidth = max(peak, limits.matmul_peak(precision)), limits.bandwidth()
    jaxpr = traced.jaxpr.jaxpr
    needed, _ = dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))
    rows: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(4))  # seconds, as in the header

    def row_of(label: str) -> np.ndarray:
        return rows[label if by_shape else label.partition("[")[0]]

    for label, spent in taken.items():
        row_of(label)[0] += spent
    for label, flops, size in work_by_label(needed):
        at_limits = cores() * flops / peak, cores() * size / bandwidth
        row_of(label)[1:] += (*at_limits, max(at_limits))
    rows[OTHER][0] = whole - sum(taken.values())
    total = np.sum(list(rows.values()), axis=0)
    longest = sorted(rows.items(), key=lambda entry: -entry[1][0])
    lines = [
        [row, *(f"{part * 1e3:.2f}" if part else "" for part in parts)]
        for row, parts in [*longest, ("**The step**", total)]
    ]
    header = ["Operation", "ms", "At the matmul peak", "To move its bytes", "The higher limit"]
    return (
        f"{name} in {precision}, with an episode on each core. {machine('cpu')}.\n"
        f"The matmul peak is {peak / 1e9:.0f} GFLOP/s, and memory moves {bandwidth / 1e9:.0f} GB/s."
        f"\n\n{markdown([header, *lines])}\n\n"
        f"The limits add up to {total[-1] / whole:.0%} of the step. An empty one counts as zero. "
        "docs/performance.md explains the rows.\n"
    )


def run() -> None:
    parser = Parser("python -m benchmarks.step_profile", __doc__)
    add = parser.add_argument
    add("--cases", nargs="+", choices=CASES, default=["relation-84px"])
    add("--precision", choices=("float32", "bfloat16"), default="float32")
    add("--seconds", type=float, default=3.0, help="length of the recording (3)")
    add("--by-shape", action="store_true", help="a row for each shape of an operation's input")
    options = parser.parse_args()
    require_range("seconds", options.seconds, 0.01)
    jax.config.update("jax_platforms", "cpu")
    runtime.configure()
    for name in options.cases:
        print(profile(name, options.precision, options.seconds, options.by_shape))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
