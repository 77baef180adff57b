"""Two hosts, as processes on loopback."""

import signal
import socket

import pytest

from fsl_jax import load_model
from tests.helpers import AT_STEP, assert_close, finish, metrics_of

pytestmark = pytest.mark.slow


@pytest.fixture
def host(launch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def host(number, *flags, **options):
        job = ["--episodes-per-step", 2, "--coordinator", address, "--processes", 2, *flags]
        options |= {"JAX_COORDINATOR_BIND_ADDRESS": address}
        return launch(tmp_path / str(number), *job, "--process-id", number, **options)

    return host


def test_a_late_host_with_more_cores_matches_one_and_only_the_first_writes(host, launch, tmp_path):
    # It joins at once, and then reads its data for longer than JAX's collectives would wait.
    slow = (
        "import time, fsl_jax.cli.train_run as t\n"
        "t._open = lambda options, now=t._open: time.sleep(35) or now(options)"
    )
    hosts = host(0, "--steps", 4), host(1, "--steps", 4, prelude=slow, JAX_NUM_CPU_DEVICES="3")
    finish(launch(tmp_path / "one", "--episodes-per-step", 2, "--steps", 4))
    first, second = map(finish, hosts)
    assert "3-way 2-shot" in first and "shot" not in second
    assert not (tmp_path / "1").exists()
    assert_close(*(metrics_of(tmp_path / name)[0]["loss"] for name in ("0", "one")))
    assert_close(*(load_model(tmp_path / name).variables for name in ("0", "one")), 1e-2)


def endings(processes):
    """A host that hung would wait 300 s for the other."""
    try:
        return [(process.communicate(timeout=120)[1], process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_a_signal_to_one_stops_and_saves_on_all(host, tmp_path):
    second, first = host(1), host(0, prelude=AT_STEP.format(25, "os.kill(os.getpid(), 15)"))
    for err, status in endings([first, second]):
        assert status == 128 + signal.SIGTERM and "saved at step 25" in err
    assert (tmp_path / "0" / "checkpoints" / "25").exists()


def test_an_error_on_the_first_host_stops_all(host, tmp_path):
    (tmp_path / "0" / "plots").mkdir(parents=True)
    for err, status in endings([host(0), host(1)]):
        assert status == 2 and "was not made by a run" in err and "Traceback" not in err
