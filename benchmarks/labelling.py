"""What the feature cache saves, how soon the page answers, and the cost of a huge support set."""

import contextlib
import dataclasses
import io
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.contender import in_new_process, own_cache, peak_memory
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded, main
from fsl_jax.cli.parser import Parser
from fsl_jax.reports.text import markdown

CLASSES, SHOTS = 10, 20
ANSWERS, TIMED = (20, 100, 1000), 15


def write_photos(
    folder: Path, count: int, rng: np.random.Generator, classes: int = CLASSES
) -> None:
    """Synthetic 320×240 JPEGs, each a blurred and noisy copy of its class's pattern."""
    for number in range(count):
        pattern = np.random.default_rng(number % classes).uniform(0, 255, (6, 8, 3))
        pixels = (pattern + rng.normal(0, 60, pattern.shape)).clip(0, 255).astype(np.uint8)
        path = folder / str(number % classes) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((320, 240), Image.Resampling.BICUBIC).save(path)


def predict(support: Path, queries: Path, flags: list[str]) -> float:
    """Seconds from launch to exit."""
    command = [sys.executable, "-m", "fsl_jax", "predict", *flags, "--support", support, queries]
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def peak_of_predict(support: Path, queries: Path, flags: list[str]) -> int:
    with contextlib.redirect_stdout(io.StringIO()):
        if main(["predict", *flags, "--support", str(support), str(queries)]):
            raise RuntimeError("predict failed")
    return peak_memory()


def answer_times(folder: Path, model: str, fast: bool) -> list[list[float]]:
    """Milliseconds from each answer's request to its reply, while the last one's refit runs."""
    runtime.configure()
    from fsl_jax import load_model
    from fsl_jax.labelling import Pile
    from fsl_jax.web.app import make_app
    from fsl_jax.web.work import Work

    encoder = load_model(model, fast=fast)
    with Pile(folder / "pool", folder / "labels.csv", model=encoder, patient=False) as pile:
        work = Work(pile=pile)
        client, truth = make_app(work).test_client(), [Path(f.name).parent.name for f in pile.files]
        order, found = np.random.default_rng(0).permutation(len(truth)).tolist(), []
        for count in (count for count in ANSWERS if count < len(order)):
            pile.answer({number: truth[number] for number in order[: count - TIMED]})
            tab = {"tab": str(count), "watched": []}
            client.post(f"/{work.secret}/state", json=tab)
            times: list[float] = []
            for number in order[count - TIMED : count]:
                answer = {"number": number, "label": truth[number], "seen": None}
                act = {"kind": "answer", "answers": [answer], "create": True}
                request = tab | {"id": len(times) + 1, "act": act}
                started = time.perf_counter()
                if (
                    reply := client.post(f"/{work.secret}/change", json=request)
                ).status_code != 200:
                    raise RuntimeError(reply.text)
                times.append(1000 * (time.perf_counter() - started))
                time.sleep(0.2)
            found.append(times)
        return found


def pile_rows(folder: Path, images: int, model: str, fast: bool) -> list[list[str]]:
    rng, flags = np.random.default_rng(0), ["--model", model, *["--fast"] * fast]
    for name, count in {"pool": images, "first": 50, "changed": 50}.items():
        write_photos(folder / name, count, rng)
    first, second = (predict(folder / n, folder / "pool", flags) for n in ("first", "changed"))
    rows = [
        [f"`predict` on {images:,} photos, first time", f"{first:.0f} s"],
        ["Again, with 50 other examples", f"{second:.1f} s: {first / second:.0f}× as fast"],
    ]
    for count, times in zip(
        ANSWERS, in_new_process(answer_times, folder, model, fast), strict=False
    ):
        figures = f"{statistics.median(times):.0f} ms, and at most {max(times):.0f}"
        rows.append([f"The page's answer, at {count:,} labels", figures])
    return rows


def save_short_sighted(model: str, path: Path) -> None:
    """The same network and size of features, on few pixels, fills the cache in minutes."""
    from fsl_jax import load_model, save_model

    usual = load_model(model)
    few_pixels = dataclasses.replace(usual.preprocessing, size=usual.preprocessing.size // 4)
    save_model(dataclasses.replace(usual, preprocessing=few_pixels), path)  # type: ignore[type-var]


def support_rows(folder: Path, examples: int, model: str) -> list[list[str]]:
    in_new_process(save_short_sighted, model, path := folder / "model.safetensors")
    rows, flags = [], ["--model", str(path)]
    write_photos(folder / "query", 1, np.random.default_rng(2), 1)
    for count in (examples // 10, examples):
        job = folder / f"support-{count}", folder / "query", flags
        write_photos(job[0], count, np.random.default_rng(1), count // SHOTS)
        predict(*job)  # fills the cache
        peak = in_new_process(peak_of_predict, *job)
        task = f"One query, {count:,} cached examples of {count // SHOTS:,} classes"
        rows.append([task, f"{predict(*job):.1f} s, {peak / 1e9:.2f} GB"])
    return rows


def run() -> None:
    parser = Parser("python -m benchmarks.labelling", __doc__)
    add = parser.add_argument
    add("--model", default="dinov2-small", help="(dinov2-small)")
    add(
        "--fast", action="store_true", help="fills the cache sooner, with features of the same size"
    )
    add("--images", type=int, default=10_000, help="of the pile, or 0 for no pile (10000)")
    add("--examples", type=int, default=20_000, help="of the larger support set, or 0 (20000)")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch, own_cache(scratch):
        if options.images:
            rows += pile_rows(Path(scratch), options.images, options.model, options.fast)
        if options.examples:
            rows += support_rows(Path(scratch), options.examples, options.model)
    print(markdown([[options.model, "Time"], *rows]))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
