import json
import shutil

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fsl_jax import DivergedError, FewShotWarning, InputError, load_model, open_dataset
from fsl_jax.episodes import EpisodeShape
from fsl_jax.evaluation import evaluate
from fsl_jax.methods import Prototypical
from fsl_jax.training import Recipe, loop, run, run_folder, train
from tests.helpers import TINY, assert_identical, metrics_of

TASK = EpisodeShape(3, 2, 2)
RECIPE = Recipe(
    steps=60, validations=3, episodes_per_step=1, train_way=4, optimiser="adam", elastic=0.0
)


class Linear(nn.Module):
    """`gain` 0 collapses the embeddings. With a `fuse` they turn NaN after so many steps."""

    gain: float = 1.0
    fuse: float = np.inf

    @nn.compact
    def __call__(self, images, train):
        steps = self.variable("batch_stats", "steps", jnp.zeros, ())
        if train and not self.is_initializing():
            steps.value += 1
        vectors = self.gain * nn.Dense(16)(images.reshape(len(images), -1))
        return jnp.where(steps.value > self.fuse, jnp.nan, vectors)


@pytest.fixture
def fit(drawings, tmp_path):
    def fit(encoder, **options):
        options = {"out": tmp_path / "run", "task": TASK, "episodes": 20} | options
        return train(Prototypical(encoder), open_dataset(drawings), RECIPE, **options)

    return fit


@pytest.mark.slow
def test_the_saved_model_is_the_best_on_validation_not_the_last(fit, tmp_path, monkeypatch):
    validated, accuracies = [], iter([0.5, 0.9, 0.7])

    def scripted(model, images, *arguments, **options):
        result = evaluate(model, images, *arguments, **options)
        if len(validated) < 3:
            validated.append((model.variables, images.names))
            object.__setattr__(result, "accuracy", next(accuracies))
        return result

    monkeypatch.setattr(run, "evaluate", scripted)
    outcome = fit(Linear())
    saved = load_model(tmp_path / "run", method=Prototypical(Linear()))
    assert_identical(saved.variables, validated[1][0])
    assert saved.variables["batch_stats"]["encoder"]["steps"] == outcome.result["best_step"] == 40
    splits = json.loads((tmp_path / "run" / "splits.json").read_text())
    assert {names for _, names in validated} == {tuple(splits["val"])}
    test = open_dataset(outcome.result["data"]).read(splits["test"], saved.preprocessing)
    assert evaluate(saved, test, TASK, episodes=20).accuracy == outcome.result["accuracy"]


def test_a_nan_stops_the_run_at_its_step_and_keeps_the_last_checkpoint(fit, tmp_path):
    with pytest.raises(DivergedError, match="at step 31"):
        fit(Linear(fuse=30))
    assert [path.name for path in (tmp_path / "run" / "checkpoints").iterdir()] == ["20"]
    assert not (tmp_path / "run" / "model.safetensors").exists()


@pytest.mark.slow
def test_collapse_gets_a_warning_with_advice(fit):
    with pytest.warns(FewShotWarning, match="collapsed.*try a lower learning_rate"):
        fit(Linear(gain=0.0))


@pytest.mark.slow
def test_accuracy_at_chance_gets_a_warning_with_advice(cli, drawings, tmp_path):
    for number in range(20):  # every class holds the same mixture
        for index in range(8):
            target = tmp_path / "mixed" / f"c{number}" / f"{index}.png"
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(drawings / f"c{index:02}" / f"{number % 8}.png", target)
    status, _, err = cli(
        "train", "relation", "--data", tmp_path / "mixed", *TINY, "--out", tmp_path
    )
    assert status == 0 and "not clearly better than chance (33%); try more --steps" in err


@pytest.mark.slow
def test_the_accelerators_chunked_loop_logs_the_same_steps(fit, tmp_path, monkeypatch):
    fit(Linear())
    monkeypatch.setattr(loop, "updates_per_call", lambda recipe: 20)
    fit(Linear(), out=tmp_path / "chunked")
    expected = [pytest.approx(row, rel=1e-2) for row in metrics_of(tmp_path / "run")]
    assert metrics_of(tmp_path / "chunked") == expected


def test_a_run_records_what_it_takes_to_repeat_it(tiny_run):
    record = json.loads((tiny_run / "run.json").read_text())
    assert (record["settings"]["seed"], record["settings"]["recipe"]["steps"]) == (0, 40)
    assert record["versions"]["jax"] == jax.__version__
    assert record["devices"] == [device.device_kind for device in jax.devices()]
    assert load_model(tiny_run).origin["command"].startswith("fsl-jax train relation --data ")


def test_two_runs_cannot_share_a_folder(fit, tmp_path):
    with run_folder.claim(tmp_path / "run"), pytest.raises(InputError, match="another run is"):
        fit(Linear(), overwrite=True)


def test_an_unwritable_folder_is_a_clear_error(fit, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"cannot write .*file/run"):
        fit(Linear(), out=tmp_path / "file" / "run")


@pytest.mark.slow
def test_an_earlier_run_is_replaced_only_when_asked_and_other_files_stay(fit, tiny_run, tmp_path):
    folder = shutil.copytree(tiny_run, tmp_path / "run")
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"already holds .* resume=True .* overwrite=True"):
        fit(Linear())
    assert metrics_of(folder) == metrics_of(tiny_run)
    fit(Linear(), overwrite=True)
    assert [row["step"] for row in metrics_of(folder)] == [20, 40, 60]
    assert (folder / "notes.txt").read_text() == "mine"


def test_a_folder_that_no_run_made_is_never_deleted(fit, tmp_path):
    (tmp_path / "run" / "plots").mkdir(parents=True)
    with pytest.raises(InputError, match="was not made by a run"):
        fit(Linear(), overwrite=True)
