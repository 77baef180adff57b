"""`fsl-jax serve` beside `predict`, and `inspect` with and without `--fast`."""

import http.client
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks.contender import in_new_process, machine, own_cache
from benchmarks.labelling import write_photos
from fsl_jax.cli import runtime
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.reports.text import markdown

CLIENTS, WARM_UP, GOOD_PARTS = 16, 32, 20
COMMAND = [sys.executable, "-m", "fsl_jax"]


def rate_of_predict(saved: Path, files: list[Path]) -> float:
    """Images a second of the loop that `predict` runs, once it is warm, and with no cache."""
    import fsl_jax

    if saved.suffix == ".onnx":
        classifier = fsl_jax.OnnxClassifier(saved)
    else:
        runtime.configure()
        classifier = fsl_jax.Classifier.load(saved, cache=False)  # type: ignore[assignment]
    classifier.predict(files[:WARM_UP])
    started = time.perf_counter()
    return len(classifier.predict(files)) / (time.perf_counter() - started)


def rate_of_inspect(files: list[Path], fast: bool, queries: int) -> float:
    runtime.configure()
    from fsl_jax import Inspector

    inspector = Inspector.from_examples(
        files[:GOOD_PARTS], fast=fast, keep_suspects=True, cache=False
    )
    inspector.inspect(files[-2:])
    started = time.perf_counter()
    return len(inspector.inspect(files[-queries:])) / (time.perf_counter() - started)


def load_test(
    address: str, images: list[bytes], count: int, clients: int
) -> tuple[float, np.ndarray]:
    """Images a second, and each request's seconds."""

    def ask(number: int) -> float:
        started, connection = time.perf_counter(), http.client.HTTPConnection(address)
        connection.request("POST", "/predict", images[number % len(images)])
        if (reply := connection.getresponse()).status != 200:
            raise RuntimeError(reply.read())
        reply.read()
        connection.close()
        return time.perf_counter() - started

    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as threads:
        waits = np.array(list(threads.map(ask, range(count))))
    return count / (time.perf_counter() - started), waits


def serving_rows(saved: Path, files: list[Path], requests: int) -> list[list[str]]:
    usual, images = in_new_process(rate_of_predict, saved, files), [f.read_bytes() for f in files]
    command = [*COMMAND, "serve", str(saved), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip().removeprefix("http://")  # type: ignore[union-attr]
            _, alone = load_test(address, images, WARM_UP, 1)
            tenths, memory = [], []
            for _ in range(10):
                tenths.append(load_test(address, images, requests // 10, CLIENTS))
                memory.append(psutil.Process(server.pid).memory_info().rss / 1e6)
        finally:
            server.terminate()
    rate = 1 / np.mean([1 / each for each, _ in tenths])
    median, slowest = 1000 * np.quantile([waits for _, waits in tenths], [0.5, 0.99])
    return [
        ["`predict`, images a second", f"{usual:.1f}"],
        [f"`serve` with {CLIENTS} clients", f"{rate:.1f}, which is {rate / usual:.0%}"],
        ["Their wait: the median, and the 99th percentile", f"{median:.0f} and {slowest:.0f} ms"],
        ["The median wait of a lone client", f"{1000 * np.median(alone):.0f} ms"],
        [f"MB after each tenth of {requests:,} requests", ", ".join(f"{m:.0f}" for m in memory)],
    ]


def run() -> None:
    parser = Parser("python -m benchmarks.serving", __doc__)
    add = parser.add_argument
    add("--model", default="dinov2-small", help="of the classifier (dinov2-small)")
    add("--fast", action="store_true", help="serve the classifier with --fast")
    add("--onnx", action="store_true", help="serve it from an exported file")
    add("--requests", type=int, default=10_000, help="or 0 to serve nothing (10000)")
    add("--inspected", type=int, default=32, help="images for `inspect`, or 0 (32)")
    options, rows, rng = parser.parse_args(), [], np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch, own_cache(scratch):
        write_photos(examples := Path(scratch, "examples"), 50, rng)
        write_photos(queries := Path(scratch, "queries"), 256, rng)
        files = sorted(queries.glob("*/*"))
        if options.requests:
            saved = Path(scratch, "classifier.onnx" if options.onnx else "classifier.safetensors")
            flags = ["--model", options.model, *["--fast"] * options.fast, "--out", str(saved)]
            subprocess.run([*COMMAND, "export", "--support", str(examples), *flags], check=True)
            rows += serving_rows(saved, files, options.requests)
        if options.inspected:
            usual, fast = (
                in_new_process(rate_of_inspect, files, each, options.inspected)
                for each in (False, True)
            )
            rows.append([f"`inspect` from {GOOD_PARTS} examples, images a second", f"{usual:.2f}"])
            rows.append(["With `--fast`", f"{fast:.2f}, which is {fast / usual:.1f} times as many"])
    print(markdown([[machine("cpu"), ""], *rows]))


if __name__ == "__main__":
    raise SystemExit(guarded(run))
