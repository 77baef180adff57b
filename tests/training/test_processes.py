"""Runs in processes of their own: stopped, killed and out of disk."""

import json
import shutil
import signal
from types import SimpleNamespace

import pytest

from fsl_jax import load_model
from fsl_jax.reports.progress import Meter
from fsl_jax.training import loop
from tests.helpers import AT_STEP, TINY, assert_identical, finish, metrics_of

# Step 20's checkpoint is complete. The next has its arrays written, but is not yet committed.
KILL_IN_SECOND_SAVE = """
import os, signal
rename = os.rename
def dying(source, target, **options):
    if str(target).endswith("checkpoints/40"):
        os.kill(os.getpid(), signal.SIGKILL)
    return rename(source, target, **options)
os.rename = dying
"""


@pytest.fixture(scope="module")
def left_alone(launch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    finish(launch(folder, "--resume"))  # with no checkpoint, this starts from the beginning
    return folder


def assert_resumes(launch, folder, left_alone):
    finish(launch(folder, "--resume", PYTHONHASHSEED="7"))
    assert_identical(load_model(folder).variables, load_model(left_alone).variables)
    assert metrics_of(folder) == metrics_of(left_alone)
    assert [row["step"] for row in metrics_of(folder)] == [20, 40]


def saved_steps(folder):
    return sorted(path.name for path in folder.glob("checkpoints/*") if path.name.isdigit())


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_very_step(launch, left_alone, tmp_path, number):
    process = launch(tmp_path, prelude=AT_STEP.format(25, f"os.kill(os.getpid(), {number})"))
    assert "saved at step 25; pass --resume" in process.communicate()[1]
    assert (process.returncode, saved_steps(tmp_path)) == (128 + number, ["20", "25"])
    if number == signal.SIGTERM:
        assert_resumes(launch, tmp_path, left_alone)


@pytest.mark.slow
def test_kills_before_the_first_save_and_during_a_later_one_lose_nothing(
    launch, left_alone, tmp_path
):
    process = launch(tmp_path, prelude=AT_STEP.format(5, "os.kill(os.getpid(), signal.SIGKILL)"))
    process.communicate()
    assert (process.returncode, saved_steps(tmp_path)) == (-signal.SIGKILL, [])
    assert (tmp_path / "run.json").exists()
    process = launch(tmp_path, "--resume", prelude=KILL_IN_SECOND_SAVE)
    process.communicate()
    assert (process.returncode, saved_steps(tmp_path)) == (-signal.SIGKILL, ["20"])
    assert len(list((tmp_path / "checkpoints").iterdir())) == 2
    assert_resumes(launch, tmp_path, left_alone)


@pytest.mark.slow
def test_a_full_disk_is_a_clear_error_and_keeps_the_last_checkpoint(launch, left_alone, tmp_path):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    process = launch(tmp_path, prelude=AT_STEP.format(25, limit))
    err = process.communicate()[1]
    assert "error: cannot write a checkpoint" in err and "Traceback" not in err
    assert (process.returncode, saved_steps(tmp_path)) == (2, ["20"])
    assert_resumes(launch, tmp_path, left_alone)


@pytest.mark.slow
def test_state_is_saved_by_the_clock_between_validations(cli, drawings, tmp_path, monkeypatch):
    """Each step takes four seconds by this clock, so at most seven pass without a save."""
    clock, steps = SimpleNamespace(now=0), []
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(
        Meter, "update", lambda _, done, *__, **___: setattr(clock, "now", 4 * done)
    )
    monkeypatch.setattr(loop, "updates_per_call", lambda recipe: 1)
    monkeypatch.setattr(loop, "save_checkpoint", lambda _, step, *__: steps.append(step))
    assert cli("train", "relation", "--data", drawings, *TINY, "--out", tmp_path)[0] == 0
    assert steps == [7, 14, 20, 27, 34, 40]


@pytest.mark.slow
def test_resuming_with_other_settings_or_data_names_the_difference(
    refusal, tiny_run, drawings, tmp_path
):
    folder, data = shutil.copytree(tiny_run, tmp_path / "run"), tmp_path / "data"
    command = ["train", "relation", *TINY, "--out", folder, "--resume", "--data"]
    message = refusal(*command, drawings, "--learning-rate", 0.5)
    assert "recipe.learning_rate was 0.006, now 0.5" in message
    name = json.loads((folder / "splits.json").read_text())["train"][0]
    (shutil.copytree(drawings, data) / name / "0.png").unlink()
    assert "data.train was" in refusal(*command, data)
    assert metrics_of(folder) == metrics_of(tiny_run)
