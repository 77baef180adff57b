"""The tests and the benchmarks that need no data, on this machine's first device, in ten minutes.

It writes the tables for docs/performance.md. A part that fails or runs out of time is named there,
and the others still run.
"""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.contender import in_new_process, machine
from fsl_jax.cli.main import guarded
from fsl_jax.cli.parser import Parser
from fsl_jax.reports.progress import say
from fsl_jax.system.files import write_atomically

ROOT = Path(__file__).parent.parent
TESTS = [
    *("tests/training/test_accelerators.py", "tests/test_distances.py", "tests/test_patches.py"),
    *("tests/heads/test_inductive.py", "tests/methods/test_scores.py", "tests/test_migrations.py"),
    "tests/jobs/test_classifier.py",
]


def device_name() -> str:
    from benchmarks.jax_side import device

    return device()[0]


def parts(device: str, backbone: list[str], out: Path) -> dict[str, tuple[int, list[str]]]:
    """Each one's seconds at most, and its arguments to `python -m`."""
    graphs = ["torch-cuda-graphs", "factorised-torch-cuda-graphs"] if device != "cpu" else []
    peers = ["torch-eager", "torch-channels-last", *graphs]
    step = ["--cases", "relation-5w5s", "--implementations", "fsl-jax", *peers, "--out", str(out)]
    return {
        "Tests": (210, ["pytest", "-q", "--tb=line", *TESTS]),
        "The train step": (200, ["benchmarks.step_throughput", *step]),
        "Photos and heads": (170, ["benchmarks.inference", "--cases", *backbone, "mean"]),
    }


def outcome_of(arguments: list[str], seconds: int) -> tuple[bool, str]:
    """In a group of its own, so that the time limit ends its contenders too."""
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command = [sys.executable, "-m", *arguments]
    with subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, process_group=0
    ) as process:
        try:
            output = process.communicate(timeout=seconds)[0].strip()
        except BaseException as error:
            os.killpg(process.pid, signal.SIGKILL)
            if isinstance(error, subprocess.TimeoutExpired):
                return False, f"It was stopped after {seconds} s."
            raise
    return not process.returncode, output if not process.returncode else f"It failed.\n\n{output}"


def run() -> None:
    parser = Parser("python -m benchmarks.accelerator", __doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"), help="gets the tables")
    parser.add_argument("--offline", action="store_true", help="leave out the photo backbone")
    options = parser.parse_args()
    device, out, started = in_new_process(device_name), options.out.absolute(), time.monotonic()
    sections, failed = [f"# {machine(device)}"], []
    backbone = [] if options.offline else ["dinov2-small"]
    for name, (seconds, arguments) in parts(device, backbone, out).items():
        say(f"{name}: at most {seconds} s")
        passed, output = outcome_of(arguments, seconds)
        sections += [f"## {name}", output]
        failed += [name] * (not passed)
        write_atomically(out / "accelerator.md", "\n\n".join([*sections, ""]).encode())
    print(*sections, f"All of it took {time.monotonic() - started:.0f} s.", sep="\n\n")
    if failed:
        raise SystemExit(f"not finished: {', '.join(failed)}")


if __name__ == "__main__":
    raise SystemExit(guarded(run))
