import json
import shlex
import shutil
import sys

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

from fsl_jax import Augmentation, Dataset, EpisodeShape, load_model
from fsl_jax.cli.train import STORED_CATALOGUE, catalogue, parse_arguments
from fsl_jax.cli.train_run import plan_of
from fsl_jax.methods import METHODS
from fsl_jax.reports.progress import Meter
from fsl_jax.training import plan
from tests.helpers import TINY, assert_identical, finish, metrics_of, start, texture, write_glyphs

CONTRACT = {"method", "data", "way", "shot", "episodes", "seed", "transductive", "accuracy", "ci95"}


def result_of(folder):
    return json.loads((folder / "result.json").read_text())


def test_a_run_leaves_the_outputs_of_the_contract(tiny_run):
    result = result_of(tiny_run)
    assert result.keys() >= CONTRACT and "verification" not in result
    assert (result["method"], result["way"], result["transductive"]) == ("relation", 3, False)
    assert {plot.stem for plot in tiny_run.glob("plots/*.png")} == {
        "curves",
        "episode",
        "confusion",
    }
    for picture in tiny_run.glob("plots/*.png"):
        content = picture.with_suffix(".pdf").read_bytes()
        assert content.startswith(b"%PDF") and b"/Type3" not in content
    test = json.loads((tiny_run / "splits.json").read_text())["test"]
    assert sorted(result["per_class"]) == test
    assert not set(test) & set(load_model(tiny_run).seen_classes)


@pytest.mark.slow
def test_without_omniglot_an_experiment_trains_on_glyphs_and_says_so(tmp_path):
    process = start("-m", "experiments.triplet", *TINY, "--image-size", 28, cwd=tmp_path)
    out, err = process.communicate()
    assert process.returncode == 0, err
    assert "set FSL_JAX_OMNIGLOT" in err and "step 40/40  loss" in err and "\r" not in err
    assert out.startswith("triplet on glyphs (synthetic), 3-way 2-shot: ") and out.count("\n") == 1
    folder = tmp_path / "runs" / "triplet"
    assert result_of(folder)["synthetic"]
    assert all(0 < row["active_triplets"] <= 1 for row in metrics_of(folder))
    assert {"embedding", "distances"} < {plot.stem for plot in folder.glob("plots/*.png")}


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_each_experiment_is_its_method(method):
    out = finish(start("-m", f"experiments.{method}", "--help"))
    assert out.startswith(f"usage: fsl-jax train {method} ")


@pytest.mark.slow
def test_tensorboard_gets_the_logged_metrics(cli, drawings, tmp_path):
    job = ["--data", drawings, *TINY, "--out", tmp_path / "run", "--tensorboard", tmp_path / "log"]
    assert cli("train", "relation", *job)[0] == 0
    records, rows = next((tmp_path / "log").iterdir()).read_bytes(), {}
    while records:  # each is a length, its checksum, the event and its checksum
        end = 12 + int.from_bytes(records[:8], "little")
        event, records = Event.FromString(records[12:end]), records[end + 4 :]
        for value in event.summary.value:
            rows.setdefault(event.step, {"step": event.step})[value.tag] = value.simple_value
    assert [*rows.values()] == [pytest.approx(row) for row in metrics_of(tmp_path / "run")]


def test_a_users_own_pdf_is_never_taken_for_a_plot(refusal, tiny_run, drawings, tmp_path):
    folder = shutil.copytree(tiny_run, tmp_path / "run")
    (folder / "plots" / "curves.pdf").write_text("mine")
    job = ["--data", drawings, *TINY, "--out", folder, "--overwrite"]
    assert "curves.pdf was not made by a run" in refusal("train", "relation", *job)


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with Meter(10, "step") as meter:
        meter.update(10, "loss 0.1")
    assert "100%|" in (err := capsys.readouterr().err) and "loss 0.1" in err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--way 0", "--way must be at least 2, not 0"),
        ("--shot 8", "has 8 images, but --shot 8 and --query 2 need 10; lower --shot or --query"),
        ("--train-way 50", "--train-way is 50, but there are only 13 training classes"),
        ("--way 7", "need 21. Lower --way, or use `fsl-jax predict` and `fsl-jax evaluate`"),
        ("--learning-rate nan", "--learning-rate must be at least 0, not nan"),
        ("--seed -1", "--seed must be from 0"),
        (
            "--backbone small-siamese",
            "shape (8,), but the relation module needs maps of shape (4, 4",
        ),
        ("--backbone vgg", "--backbone must be one of conv4"),
        ("--image-size 8", "raise --image-size"),
        ("--freeze-backbone", "--freeze-backbone needs weights"),
        ("--processes 2", "go together"),
        ("--data nowhere", "nowhere is not a folder"),
        ("--data omniglot", "cannot reach http://127.0.0.1:1/"),
        ("--mining hard", "unrecognized arguments"),
    ],
)
def test_an_impossible_request_is_refused_before_training(
    refusal, drawings, tmp_path, flags, cause
):
    out = tmp_path / "run"
    message = refusal("train", "relation", "--data", drawings, *TINY, "--out", out, *flags.split())
    assert cause in message and message.count("\n") == 1
    assert not out.exists()


def test_one_image_a_class_is_too_few_to_train(refusal, tmp_path):
    write_glyphs(tmp_path, list("abcdefghi"), 1)
    message = refusal("train", "relation", "--data", tmp_path, "--way", 3)
    assert "has 1 image," in message and "`fsl-jax predict`" in message


def test_an_ordinary_train_test_folder_shows_a_command_that_works(refusal, cli, tiny_run, tmp_path):
    write_glyphs(tmp_path / "my data" / "train", list("abc"), 2)
    write_glyphs(tmp_path / "my data" / "test", list("abc"), 3, first=2)
    message = refusal("train", "relation", "--data", tmp_path / "my data")
    assert "hold the same classes" in message
    status, out, _ = cli(*shlex.split(message.splitlines()[-1])[1:], "--model", tiny_run)
    assert status == 0 and "unseen" not in out and "of the support set's 3 classes" in out


@pytest.mark.slow
def test_init_starts_from_a_models_weights_and_can_freeze_its_backbone(
    cli, tiny_run, drawings, tmp_path
):
    flags = ["--init", tiny_run, "--freeze-backbone", "--seed", 0, "--out", tmp_path]
    assert cli("train", "relation", "--data", drawings, *TINY, *flags)[0] == 0
    before, after = load_model(tiny_run).variables, load_model(tmp_path).variables
    for kind in before:
        assert_identical(after[kind]["encoder"], before[kind]["encoder"])
    with pytest.raises(AssertionError):
        assert_identical(after["params"]["head"], before["params"]["head"])


def test_the_paper_recipe_is_the_authors_schedule():
    flags = ["--recipe", "paper", "--way", "20", "--shot", "1", "--data", "glyphs"]
    request = plan_of(parse_arguments(["relation", *flags, "--colour", "grey"])[1])
    recipe = request.recipe
    assert (recipe.train_way, recipe.train_shot, recipe.train_query) == (20, 1, 10)
    assert (recipe.steps, recipe.learning_rate, recipe.clip) == (1_000_000, 1e-3, 0.5)
    assert (request.method.shot_pooling, request.method.criterion) == ("sum", "mse")


@pytest.mark.parametrize(("shot", "queries"), [(1, 15), (5, 10)])
def test_on_photos_it_is_their_schedule_for_mini_imagenet(shot, queries):
    images = [texture(kind, index) for kind in range(15) for index in range(20)]
    photos = Dataset.from_arrays(images, np.arange(15).repeat(20))
    recipe = plan("relation", photos, "paper", shot=shot).recipe
    assert (recipe.shape, recipe.steps) == (EpisodeShape(5, shot, queries), 500_000)
    assert (recipe.orientations, recipe.augmentation) == (1, Augmentation())


def test_the_help_is_made_from_a_current_catalogue():
    assert json.loads(STORED_CATALOGUE.read_text()) == catalogue(), "python -m fsl_jax.cli.train"


@pytest.mark.slow
def test_idle_devices_are_named_and_one_flag_uses_them(cli, drawings, tmp_path):
    job = ["train", "relation", "--data", drawings, *TINY[:-2], "--out", tmp_path, "--overwrite"]
    assert "on 1 of 4 cpu devices; most are idle, and --all-devices" in cli(*job, *TINY[-2:])[2]
    assert "on 4 of 4 cpu devices\n" in cli(*job, "--all-devices")[2]
