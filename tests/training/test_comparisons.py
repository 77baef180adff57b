import csv
import io
import json
import shutil

import numpy as np
import pytest
from scipy.stats import sem

from fsl_jax import load_model
from tests.helpers import ROOT, TINY, assert_identical


def read(folder, name="result.json"):
    return json.loads((folder / name).read_text())


@pytest.fixture
def job(drawings, tmp_path):
    return ["train", "relation", *TINY, "--out", tmp_path / "run", "--data", drawings]


@pytest.mark.slow
def test_another_seed_meets_the_same_classes_and_episodes(cli, job, tiny_run, tmp_path):
    assert cli(*job, "--seed", 1)[0] == 0
    folders = tiny_run, tmp_path / "run"
    assert read(folders[0], "splits.json") == read(folders[1], "splits.json")
    first, second = map(read, folders)
    assert first["seed"] == second["seed"] and first["per_class"] != second["per_class"]
    assert np.mean(second["episode_accuracies"]) == pytest.approx(second["accuracy"], abs=1e-5)
    (row,) = csv.DictReader(io.StringIO(cli("table", *folders, "--format", "csv")[1]))
    spread = 100 * abs(first["accuracy"] - second["accuracy"]) / 2**0.5
    assert (row["seeds"], float(row["seed_spread"])) == ("2", pytest.approx(spread, abs=0.01))


@pytest.mark.slow
def test_a_sweep_leaves_the_test_classes_unread_until_it_is_resumed(
    cli, job, drawings, tiny_run, tmp_path
):
    data, splits = shutil.copytree(drawings, tmp_path / "data"), read(tiny_run, "splits.json")
    for name in splits["test"]:
        (data / name / "7.png").write_text("reading this would stop the run")
    status, out, _ = cli(*job[:-1], data, "--no-test")
    assert status == 0 and "validation classes, which chose the checkpoint" in out
    assert sorted(read(tmp_path / "run")["per_class"]) == splits["val"]
    assert_identical(load_model(tmp_path / "run").variables, load_model(tiny_run).variables)
    assert cli(*job, "--resume")[0] == 0
    assert read(tmp_path / "run")["accuracy"] == read(tiny_run)["accuracy"]


@pytest.fixture
def other(tiny_run, tmp_path):
    """A run with another recipe, a hostile name, and worse answers on the same episodes."""
    folder = shutil.copytree(tiny_run, tmp_path / "a_&|b")
    run, result = read(folder, "run.json"), read(folder)
    run["settings"]["recipe"]["steps"] += 1
    result["episode_accuracies"][:5] = [0] * 5
    (folder / "run.json").write_text(json.dumps(run))
    (folder / "result.json").write_text(json.dumps(result))
    return folder


def test_differences_are_paired_only_on_the_same_episodes(cli, tiny_run, other):
    old = ROOT / "tests" / "samples" / "version-1" / "finished-run"
    _, second, third = csv.DictReader(
        io.StringIO(cli("table", tiny_run, other, old, "--format", "csv")[1])
    )
    gaps = 100 * np.subtract(*(read(f)["episode_accuracies"] for f in (other, tiny_run)))
    found = float(second["difference"]), float(second["paired_ci95"])
    assert found == pytest.approx((gaps.mean(), 1.96 * sem(gaps)), abs=0.01)
    assert (third["difference"], third["seed_spread"]) == ("", "")


def test_names_stay_text_in_markdown_and_latex(cli, refusal, tiny_run, other, tmp_path):
    assert r"a_&\|b" in cli("table", tiny_run, other)[1]
    assert r"a\_\&\textbar{}b" in cli("table", tiny_run, other, "--format", "latex")[1]
    assert "holds no finished run" in refusal("table", tmp_path)
