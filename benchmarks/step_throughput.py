"""Episodes a second of the whole train step: fsl-jax, plain JAX and PyTorch, in turn."""

import argparse
import dataclasses
import importlib.util
import json
import math
import statistics
from pathlib import Path
from typing import Any

from benchmarks.cases import CASES, Case
from benchmarks.contender import Contender, in_new_process, in_turns, machine
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.reports.progress import say
from fsl_jax.reports.text import markdown
from fsl_jax.settings import require_range
from fsl_jax.system.files import write_atomically

JAX = ["fsl-jax", "fsl-jax-float32", "jax-plain"]
# PyTorch's compiler cannot differentiate twice, as MAML does.
FIRST_ORDER = ("relation", "siamese", "triplet", "resnet12")
ALL = (*FIRST_ORDER, "maml")
METHODS_OF = {
    "fsl-jax": ALL,
    "fsl-jax-float32": ALL,
    "jax-plain": ("relation", "siamese", "triplet"),
    "torch-eager": ALL,
    "torch-channels-last": ALL,
    "torch-threads": ALL,
    "torch-compile": FIRST_ORDER,
    "torch-cuda-graphs": FIRST_ORDER,
    "torch-func": ("maml",),
    "factorised-torch": ("relation",),
    "factorised-torch-threads": ("relation",),
    "factorised-torch-compile": ("relation",),
    "factorised-torch-cuda-graphs": ("relation",),
}
# Each ratio's heading, and how the names of its rivals begin.
RATIOS = {
    "ratio_to_fastest_torch": ("× the fastest PyTorch", ("torch", "factorised-torch")),
    "ratio_to_torch": ("× the fastest plain one", ("torch",)),
    "ratio_to_factorised_torch": ("× the fastest factorised one", ("factorised-torch",)),
    "ratio_to_float32": ("× our float32", ("fsl-jax-float32",)),
}

Row = dict[str, Any]


def measure(
    name: str, case: Case, implementations: list[str], options: argparse.Namespace
) -> list[Row]:
    contenders = {}
    precision = dict.fromkeys(implementations, options.precision) | {"fsl-jax-float32": "float32"}
    for implementation in implementations:
        if case.method in METHODS_OF[implementation]:
            say(f"{name}: starting {implementation}")
            side = "jax_side" if implementation in JAX else "torch_side"
            arguments = case, implementation, options.episodes_per_step, precision[implementation]
            contenders[implementation] = Contender(f"{side}.prepare", *arguments)
    rows = []
    for implementation, rates in in_turns(contenders, options.rounds, options.seconds).items():
        contender = contenders[implementation]
        device, memory = contender.finish()
        rows.append(
            {
                "case": name,
                **dataclasses.asdict(case),
                "implementation": implementation,
                "device": device,
                "precision": precision[implementation],
                "episodes_per_step": options.episodes_per_step,
                "episodes_per_second": statistics.median(rates),
                "slowest": min(rates),
                "fastest": max(rates),
                "compile_seconds": contender.compile_seconds,
                "peak_memory_bytes": memory,
            }
        )
    return rows


def add_ratios(rows: list[Row], case: Case, peaks: dict[str, float]) -> None:
    """Each row against the fastest of each kind of rival in its case."""
    rates = {row["implementation"]: row["episodes_per_second"] for row in rows}
    for row in rows:
        for key, (_, rivals) in RATIOS.items():
            best = max((rates[name] for name in rates if name.startswith(rivals)), default=None)
            row[key] = best and row["episodes_per_second"] / best
        peak = peaks[row["precision"]]
        row |= {
            "matmul_peak": peak,
            "share_of_peak": row["episodes_per_second"] * case.operations() / peak,
        }


def as_table(rows: list[Row]) -> str:
    shown = [key for key in RATIOS if any(row[key] for row in rows)]
    header = ["Case", "Implementation", "Episodes/s (range)", *(RATIOS[key][0] for key in shown)]
    lines = [[*header, "Compile s", "Peak MB", "Share of peak"]]
    for row in rows:
        ratios = [row[key] for key in shown]
        lines.append(
            [
                row["case"],
                row["implementation"],
                f"{row['episodes_per_second']:.1f} ({row['slowest']:.1f}–{row['fastest']:.1f})",
                *(f"{ratio:.2f}" if ratio else "" for ratio in ratios),
                f"{row['compile_seconds']:.0f}",
                f"{row['peak_memory_bytes'] / 1e6:.0f}",
                f"{row['share_of_peak']:.0%}",
            ]
        )
    first = rows[0]
    return (
        f"{machine(first['device'])}, {first['precision']}, {first['episodes_per_step']} "
        f"episodes an update, matmul peak {first['matmul_peak'] / 1e9:.0f} GFLOP/s\n\n"
        f"{markdown(lines)}"
    )


def draw(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    from fsl_jax.reports.plots import save_figure

    cases = list(dict.fromkeys(row["case"] for row in rows))
    names = list(dict.fromkeys(row["implementation"] for row in rows))
    columns, lines = min(4, len(cases)), math.ceil(len(cases) / 4)
    figure = Figure((3 + 2 * columns, 0.4 + 0.27 * (len(names) + 3) * lines), layout="constrained")
    for number, case in enumerate(cases):
        axes = figure.add_subplot(lines, columns, number + 1)
        for row in (row for row in rows if row["case"] == case):
            rate, name = row["episodes_per_second"], row["implementation"]
            spread = [[rate - row["slowest"]], [row["fastest"] - rate]]
            axes.barh(
                names.index(name), rate, xerr=spread, color="C0" if name == "fsl-jax" else "0.7"
            )
        axes.set(title=case, yticks=range(len(names)), ylim=(len(names) - 0.4, -0.6))
        axes.set_yticklabels([] if number % columns else names)
    save_figure(
        figure, path, f"Episodes a second ({machine(rows[0]['device'])}, {rows[0]['precision']})"
    )


def _peaks_and_device(precision: str) -> tuple[dict[str, float], str]:
    from benchmarks import jax_side, limits  # this process leaves the device to the contenders

    return {each: limits.matmul_peak(each) for each in {precision, "float32"}}, jax_side.device()[0]


def _is_usual(implementation: str, device: str, precision: str) -> bool:
    if implementation == "fsl-jax-float32":
        return precision != "float32"
    return not implementation.endswith("cuda-graphs" if device == "cpu" else "threads")


def run() -> None:
    parser = Parser("python -m benchmarks.step_throughput", __doc__)
    add = parser.add_argument
    add("--cases", nargs="+", choices=CASES, default=list(CASES))
    add("--implementations", nargs="+", choices=METHODS_OF, help="all that can run here")
    add("--episodes-per-step", type=int, default=2)
    add("--precision", choices=("float32", "bfloat16"), default="float32")
    add("--rounds", type=int, default=5, help="turns of each contender (5)")
    add("--seconds", type=float, default=1.0, help="length of a turn (1)")
    add("--json", action="store_true", help="print JSON in place of the table")
    add("--out", type=Path, default=Path("runs/benchmarks"), help="gets the JSON and the plot")
    options = parser.parse_args()
    for name, least in {"episodes_per_step": 1, "rounds": 1, "seconds": 0.01}.items():
        require_range(name, getattr(options, name), least)

    peaks, device = in_new_process(_peaks_and_device, options.precision)
    implementations = options.implementations or [
        name for name in METHODS_OF if _is_usual(name, device, options.precision)
    ]
    if not importlib.util.find_spec("torch"):
        say('PyTorch is left out; to add it: pip install ".[bench]"')
        implementations = [name for name in implementations if name in JAX] or JAX
    rows = []
    for name in options.cases:
        measured = measure(name, CASES[name], implementations, options)
        if len({row["device"] == "cpu" for row in measured}) > 1:
            say("warning: JAX and PyTorch ran on different devices, so the ratios mean nothing")
        add_ratios(measured, CASES[name], peaks)
        rows += measured
    if not rows:
        parser.error("none of these implementations has any of these cases")
    text = json.dumps(rows, indent=2)
    print(text if options.json else as_table(rows))
    write_atomically(options.out / "step_throughput.json", text.encode())
    draw(rows, options.out / "step_throughput.png")


if __name__ == "__main__":
    raise SystemExit(guarded(run))
