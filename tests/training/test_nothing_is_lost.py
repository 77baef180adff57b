import json
import shutil

import pytest

from fsl_jax import InputError, load_model
from fsl_jax.system import memory
from fsl_jax.training import checks, outcome, succession
from tests.helpers import TINY, assert_identical, metrics_of


@pytest.fixture
def folder(tiny_run, tmp_path):
    return shutil.copytree(tiny_run, tmp_path / "run")


@pytest.fixture
def job(drawings, folder):
    return ["train", "relation", "--data", drawings, *TINY, "--out", folder]


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if succession.REPLACEMENT not in path.parts}


@pytest.mark.parametrize(("flags", "status"), [("--train-way 99", 2), ("--learning-rate 1e30", 1)])
@pytest.mark.slow
def test_a_replacement_that_is_refused_or_diverges_leaves_the_run(cli, job, folder, flags, status):
    before = contents(folder)
    assert cli(*job, "--overwrite", *flags.split())[0] == status
    assert contents(folder) == before


@pytest.mark.slow
def test_a_replacement_that_fails_at_the_very_end_can_be_resumed(cli, job, folder, monkeypatch):
    def full(*_):
        raise InputError("No space left")

    before = contents(folder)
    (folder / "plots" / "mine.png").write_text("mine")
    with monkeypatch.context() as patch:
        patch.setattr(outcome, "draw", full)
        assert cli(*job, "--overwrite", "--init", folder)[0] == 2
    assert contents(folder).items() > before.items()
    assert cli(*job, "--resume", "--init", folder)[0] == 0
    assert load_model(folder).origin["recipe"]["learning_rate"] == pytest.approx(6e-3 / 5)
    assert load_model(folder).origin["init"] == "relation"
    assert (folder / "plots" / "mine.png").read_text() == "mine"
    assert not (folder / succession.REPLACEMENT).exists()


@pytest.mark.parametrize("name", ["model.safetensors", "run.json", "result.json"])
def test_a_users_file_with_one_of_our_names_is_kept(refusal, job, folder, name):
    (folder / name).write_text('{"mine": 1}')
    before = contents(folder)
    assert "was not made by a run" in refusal(*job, "--overwrite")
    assert contents(folder) == before


@pytest.mark.parametrize("part", ["arrays", "history"])
@pytest.mark.slow
def test_a_flipped_bit_is_named_and_the_checkpoint_before_is_used(cli, job, folder, tiny_run, part):
    for path in (folder / "checkpoints" / "40" / part).rglob("*"):
        if path.is_file() and (path.parent.name == "d" or path.name == "metadata"):
            content = bytearray(path.read_bytes())
            content[content.index(b"0.") + 2 if part == "history" else len(content) // 2] ^= 1
            path.write_bytes(content)
    status, _, err = cli(*job, "--resume")
    assert status == 0 and "checkpoints/40 is damaged" in err and "going on from step 20" in err
    assert_identical(load_model(folder).variables, load_model(tiny_run).variables)
    assert metrics_of(folder) == metrics_of(tiny_run)


def test_a_run_cannot_lie_inside_its_data(refusal, job, drawings):
    assert "would become a class" in refusal(*job, "--out", drawings / "run")
    assert not (drawings / "run").exists()


@pytest.mark.parametrize(
    "flags",
    ["--episodes 1000000000", "--image-size 1024", "--width 100000", "--episodes-per-step 10000"],
)
def test_what_cannot_fit_is_refused_in_a_line(refusal, drawings, tmp_path, monkeypatch, flags):
    monkeypatch.setattr(memory, "allowed_bytes", lambda: 10**9)
    message = refusal(
        "train", "relation", "--data", drawings, *TINY, "--out", tmp_path / "run", *flags.split()
    )
    assert "would need" in message and flags.split()[0] in message and message.count("\n") == 1
    assert not (tmp_path / "run").exists()


def test_each_cpu_devices_copy_of_the_data_is_counted(refusal, job, monkeypatch):
    def record(needed, *_):
        raise InputError(needed)

    monkeypatch.setattr(checks, "require_memory", record)
    needs = [int(refusal(*job, "--overwrite", "--episodes-per-step", n).split()[1]) for n in (1, 4)]
    training_images = 13 * 8 * 22 * 22
    assert needs[1] - needs[0] == pytest.approx(3 * training_images, rel=0.01)


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/memory.limit_in_bytes")],
)
def test_a_containers_limit_is_counted(tmp_path, monkeypatch, line, file):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("1500000000\n")
    (tmp_path / "own").write_text(line + "\n")
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "GROUP_FILES", tmp_path)
    assert memory.allowed_bytes() == 1_500_000_000 - memory.RUNTIME_BYTES


def test_other_data_with_the_same_class_names_is_unseen(cli, tiny_run, photos, tmp_path):
    seen = json.loads((tiny_run / "splits.json").read_text())["train"]
    for name, other in zip(seen, "abc", strict=False):
        shutil.copytree(photos / "new" / other, tmp_path / "data" / name)
    flags = ["--data", tmp_path / "data", "--way", 3, "--shot", 2, "--episodes", 20, "--json"]
    assert json.loads(cli("evaluate", "--model", tiny_run, *flags)[1])["classes"] == 3
