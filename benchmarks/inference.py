"""From JPEG files to features, and heads on stored features: beside PyTorch and ONNX Runtime."""

import argparse
import importlib.util
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.contender import Contender, in_new_process, in_turns, machine
from benchmarks.labelling import write_photos
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.reports.progress import say
from fsl_jax.reports.text import markdown
from fsl_jax.settings import require_range
from fsl_jax.system.processor import cores

PHOTOS_A_CORE = {"dinov2-small": 16, "siglip-base": 8, "resnet18": 64, "dinov2-base": 8}
HEADS = ("mean", "ridge", "tim")
OURS, FAST = "fsl-jax", "fsl-jax-fast"
INT8 = "onnxruntime-int8-per-core"
EPISODES = 10_000
FEWER_EPISODES = 200  # for `tim`, whose 100 steps make a turn of the full count take minutes

Row = dict[str, Any]


def write_weights(name: str, path: Path) -> bool:
    """Whether the backbone has a fast form too."""
    from benchmarks import photo_weights
    from fsl_jax import load_model
    from fsl_jax.models.fast import can_run_in_int8

    photo_weights.write(model := load_model(name), path)
    return can_run_in_int8(model)


def for_backbone(name: str, runtimes: list[str], folder: Path) -> dict[str, Contender]:
    write_photos(folder, PHOTOS_A_CORE[name] * cores(), np.random.default_rng(0))
    paths, weights = sorted(map(str, folder.glob("*/*.jpg"))), folder / "weights.safetensors"
    forms = [OURS, FAST] if in_new_process(write_weights, name, weights) else [OURS]
    peers = [runtime + way for runtime in runtimes for way in ("", "-per-core")]
    peers += [INT8] * (FAST in forms and "onnxruntime" in runtimes)
    ours = {f: Contender("jax_inference.prepare_features", name, paths, f == FAST) for f in forms}
    return ours | {
        peer: Contender("torch_inference.prepare_features", str(weights), paths, peer)
        for peer in peers
    }


def for_head(name: str, runtimes: list[str]) -> dict[str, Contender]:
    episodes = FEWER_EPISODES if name == "tim" else EPISODES
    contenders = {OURS: Contender("jax_inference.prepare_head", name, episodes)}
    if runtimes:  # a loop's rate does not depend on its length
        contenders["torch"] = Contender("torch_inference.prepare_head", name, episodes // 10)
    return contenders


def measure(case: str, runtimes: list[str], options: argparse.Namespace) -> list[Row]:
    say(f"{case}: starting")
    with tempfile.TemporaryDirectory() as folder:
        is_head = case in HEADS
        contenders = (
            for_head(case, runtimes) if is_head else for_backbone(case, runtimes, Path(folder))
        )
        rates = in_turns(contenders, options.rounds, options.seconds)
    medians = {name: statistics.median(each) for name, each in rates.items()}
    best_peer = max(
        (rate for name, rate in medians.items() if name not in (OURS, FAST, INT8)), default=None
    )
    return [
        {
            "case": case,
            "implementation": name,
            "device": contenders[name].finish()[0],
            "processor": machine("cpu"),
            "episodes_per_second" if is_head else "images_per_second": rate,
            "slowest": min(rates[name]),
            "fastest": max(rates[name]),
            "ratio_to_peer": best_peer and rate / best_peer,
        }
        for name, rate in medians.items()
    ]


def as_table(rows: list[Row]) -> str:
    lines = [["Case", "Implementation", "Images or episodes/s (range)", "× best float32 peer"]]
    for row in rows:
        rate, ratio = (
            row.get("images_per_second") or row["episodes_per_second"],
            row["ratio_to_peer"],
        )
        spread = f"{rate:.1f} ({row['slowest']:.1f}–{row['fastest']:.1f})"
        lines.append([row["case"], row["implementation"], spread, f"{ratio:.2f}" if ratio else ""])
    return f"{machine(rows[0]['device'])}\n\n{markdown(lines)}"


def run() -> None:
    parser = Parser("python -m benchmarks.inference", __doc__)
    add, usual = parser.add_argument, ["dinov2-small", "siglip-base", "resnet18", *HEADS]
    add("--cases", nargs="+", choices=[*PHOTOS_A_CORE, *HEADS], default=usual)
    add("--rounds", type=int, default=3, help="turns of each contender (3)")
    add("--seconds", type=float, default=1.0, help="least length of a turn (1)")
    add("--json", action="store_true", help="print JSON in place of the table")
    add("--model", help="in place of all this, run benchmarks.evaluation on this model")
    options = parser.parse_args()
    if options.model:
        from benchmarks import evaluation

        return evaluation.measure(options.model)
    require_range("rounds", options.rounds, 1)
    require_range("seconds", options.seconds, 0.01)
    runtimes = [name for name in ("torch", "onnxruntime") if importlib.util.find_spec(name)]
    if len(runtimes) < 2:
        say('a peer is left out; to add both: pip install ".[bench]"')
    runtimes = runtimes if "torch" in runtimes else []  # PyTorch writes the ONNX file
    rows = [row for case in options.cases for row in measure(case, runtimes, options)]
    print(json.dumps(rows, indent=2) if options.json else as_table(rows))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
