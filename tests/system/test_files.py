"""Files are written whole, never over what is not ours, and keep their mode and their links."""

import builtins
import io
import os
import stat
from pathlib import Path

import numpy as np
import pytest

from fsl_jax import Classifier, InputError, load_model, save_model
from fsl_jax.jobs.feature_cache import feature_folder
from fsl_jax.system.files import write_atomically
from fsl_jax.system.outputs import ONNX, is_ours
from fsl_jax.system.processor import cores
from tests.helpers import ROOT, SKETCHES, count_embedded, start

SUPPORT = ["--support", SKETCHES / "examples"]
COMMANDS = {
    "train.npz": ["embed", SKETCHES / "new", "--out"],
    "index.html": ["predict", *SUPPORT, SKETCHES / "new", "--report"],
    "weights.safetensors": ["export", *SUPPORT, "--out"],
    "holiday.png": ["evaluate", *SUPPORT, "--data", "{}", "--plot"],
    "theirs.onnx": ["export", *SUPPORT, "--out"],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_anothers_file_is_refused_before_the_work(refusal, tmp_path, monkeypatch, name):
    with (tmp_path / name).open("wb") as file:
        np.savez(file, images=np.zeros(3), labels=np.zeros(3))
    before, counts = (tmp_path / name).read_bytes(), count_embedded(monkeypatch)
    assert "so it is kept" in refusal(*COMMANDS[name], tmp_path / name, "--no-cache")
    assert "is not a folder" in refusal(*COMMANDS[name], tmp_path / name / name, "--no-cache")
    assert (tmp_path / name).read_bytes() == before and not counts


@pytest.mark.parametrize("name", list(COMMANDS)[:4])
def test_our_own_is_replaced_through_its_link_and_keeps_its_mode(cli, tmp_path, name):
    (tmp_path / "labelled" / "moon").mkdir(parents=True)
    (tmp_path / "labelled" / "moon" / "a.png").symlink_to(SKETCHES / "new" / "a.png")
    command = [str(part).format(tmp_path / "labelled") for part in COMMANDS[name]]
    real, link = tmp_path / name, tmp_path / f"link-{name}"
    assert cli(*command, real)[0] == 0
    real.chmod(0o600)
    link.symlink_to(real)
    first = real.stat().st_ino
    assert cli(*command, link)[0] == 0
    assert link.is_symlink() and real.stat().st_ino != first
    assert stat.S_IMODE(real.stat().st_mode) == 0o600


def test_a_model_and_a_classifier_never_replace_each_other(tmp_path):
    classifier = Classifier.from_examples(SKETCHES / "examples")
    classifier.save(tmp_path / "classifier.safetensors")
    save_model(load_model(), tmp_path / "model.safetensors")
    with pytest.raises(InputError, match="is not a model"):
        save_model(classifier.model, tmp_path / "classifier.safetensors")
    with pytest.raises(InputError, match="is not a saved classifier"):
        classifier.save(tmp_path / "model.safetensors")
    assert stat.S_IMODE(feature_folder().stat().st_mode) == 0o700


def test_a_kill_leaves_nothing_under_the_name_and_the_next_write_clears_up(tmp_path):
    program = f"""
import os
from fsl_jax.system.files import write_atomically
os.fsync = lambda _: os.kill(os.getpid(), 9)
write_atomically({str(tmp_path / "a.png")!r}, b"half")
"""
    start("-c", program).communicate()
    (draft,) = os.listdir(tmp_path)  # noqa: PTH208
    assert draft.startswith(".")
    write_atomically(tmp_path / "b.png", b"whole")
    assert list(tmp_path.iterdir()) == [tmp_path / "b.png"]


def test_a_folder_is_not_listed_for_each_write(tmp_path, monkeypatch):
    listed, glob = [], Path.glob
    monkeypatch.setattr(
        Path, "glob", lambda path, pattern: listed.append(path) or glob(path, pattern)
    )
    for name in "abc":
        write_atomically(tmp_path / name, b"")
    assert len(listed) == 1


def test_anothers_file_with_our_keys_is_kept(refusal, tmp_path):
    np.savez(tmp_path / "a.npz", features=np.zeros((1, 2)), paths=["a"], model="theirs")
    assert "so it is kept" in refusal(*COMMANDS["train.npz"], tmp_path / "a.npz")
    samples = sorted(ROOT.glob("tests/samples/*/classifier.onnx"))
    assert len(samples) > 2 and all(is_ours(sample, ONNX) for sample in samples)
    (tmp_path / "a.onnx").write_bytes(samples[1].read_bytes().replace(b"fsl-jax", b"another"))
    assert "so it is kept" in refusal(*COMMANDS["theirs.onnx"], tmp_path / "a.onnx")


def test_a_file_with_a_hard_link_is_kept(cli, refusal, tmp_path, monkeypatch):
    job = [*COMMANDS["train.npz"], path := tmp_path / "a.npz", "--no-cache"]
    cli(*job)
    (tmp_path / "b.npz").hardlink_to(path)
    counts = count_embedded(monkeypatch)
    assert "hard link" in refusal(*job) and not counts
    with pytest.raises(InputError, match="hard link"):
        write_atomically(path, b"new")
    assert path.samefile(tmp_path / "b.npz")


def test_a_file_keeps_its_owner_or_is_kept(tmp_path, monkeypatch):
    def forbidden(*_):
        raise PermissionError

    (path := tmp_path / "a").touch()
    own = path.stat()
    groups = [group for group in os.getgroups() if group != own.st_gid]
    if own.st_uid and not groups:
        pytest.skip("this user cannot give a file away")
    os.chown(path, *(owner := (own.st_uid, groups[0]) if own.st_uid else (1234, 1235)))
    write_atomically(path, b"new")
    assert (path.stat().st_uid, path.stat().st_gid) == owner
    monkeypatch.setattr(os, "chown", forbidden)
    with pytest.raises(InputError, match="another user or group"):
        write_atomically(path, b"newer")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"new"]


def test_a_containers_quota_limits_the_cores(monkeypatch):
    quota, exists, real = "/sys/fs/cgroup/cpu.max", os.path.exists, open
    monkeypatch.setattr(os.path, "exists", lambda path: path == quota or exists(path))
    monkeypatch.setattr(
        builtins,
        "open",
        lambda path, *a, **k: io.StringIO("50000 100000") if path == quota else real(path, *a, **k),
    )
    assert cores() == 1
