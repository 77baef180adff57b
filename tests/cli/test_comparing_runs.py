import csv
import dataclasses
import io
import json
import shutil
import tomllib
from functools import partial

import numpy as np
import optax
import pytest
from scipy.stats import sem, t, ttest_ind

from fsl_jax import InputError, load_model, open_dataset
from fsl_jax.cli.train import parse_arguments
from fsl_jax.cli.train_run import plan_of
from fsl_jax.data.dataset import data_digest
from fsl_jax.evaluation.results import training_of
from fsl_jax.methods.description import describe
from fsl_jax.training import plan, run_plan
from fsl_jax.training.provenance import provenance_of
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


def table(cli, *results):
    return list(csv.DictReader(io.StringIO(cli("table", *results, "--format", "csv")[1])))


@pytest.fixture
def variant(tiny_run, tmp_path):
    """A saved result on the same episodes, with answers that are `better` by so much."""

    def write(name, better, seed=0, settings="ours", **changes):
        result = read(tiny_run) | {"training": {"seed": seed, "settings": settings}} | changes
        result["episode_accuracies"] = np.add(result["episode_accuracies"], better).tolist()
        result["accuracy"] += np.mean(better)
        (tmp_path / f"{name}.json").write_text(json.dumps(result))
        return tmp_path / f"{name}.json"

    return write


def test_a_difference_has_welchs_interval_over_the_seeds_or_none(cli, variant, tmp_path):
    gains = {"a": [0.0, 0.06, 0.02], "b": [0.05, 0.07]}
    files = [variant(f"{m}{s}", g, s, m) for m in gains for s, g in enumerate(gains[m])]
    first, second = table(cli, *files, shutil.copy(files[0], tmp_path / "again.json"))
    low, high = ttest_ind(gains["b"], gains["a"], equal_var=False).confidence_interval()
    found = float(second["difference"]), float(second["paired_ci95"])
    assert found == pytest.approx((50 * (low + high), 50 * (high - low)), abs=0.01)
    assert (first["seeds"], second["seeds"]) == ("3", "2")
    itself = table(cli, f"one={files[0]}", f"other={files[1]}")[1]
    assert (itself["difference"], itself["paired_ci95"]) == ("6.00", "")


def test_untrained_models_differ_by_their_episodes_alone(cli, variant):
    gaps = np.linspace(0, 0.1, 20)
    files = [variant(n, g, None, n, method="pretrained") for n, g in [("a", 0), ("b", gaps)]]
    interval = float(table(cli, *files)[1]["paired_ci95"])
    assert interval == pytest.approx(100 * t.ppf(0.975, 19) * sem(gaps), abs=0.01)


def test_names_make_rows_and_tasks_make_columns(
    cli, refusal, variant, tiny_run, drawings, tmp_path
):
    (
        variant("a1", 0),
        variant("a2", 0, shot=1),
        variant("a3", 0, 0, "other", data="/far/birds", data_digest=None),
    )
    header, _, row = cli("table", f"a_&|b={tmp_path}/a?.json")[1].splitlines()
    assert header.count("-way") == row.count("±") == 3 and "| birds, 3-way 2-shot" in header
    assert row.startswith(r"| a_&\|b |")
    assert r"a\_\&\textbar{}b" in cli("table", f"a_&|b={tiny_run}", "--format", "latex")[1]
    assert "differ in more than" in refusal("table", f"x={tiny_run}", f"x={tmp_path}/a1.json")
    assert "holds no finished run" in refusal("table", tmp_path)

    task = ["--way", 2, "--shot", 1, "--episodes", 5, "--json"]
    (tmp_path / "e.json").write_text(
        cli("evaluate", "--model", tiny_run, "--data", drawings, *task)[1]
    )
    old = ROOT / "tests" / "samples" / "version-1" / "finished-run"
    rows = table(cli, tiny_run, tmp_path / "e.json", old)
    assert [row["run"] for row in rows] == ["run", "run", "finished-run"]


def test_a_runs_own_file_plans_the_same_run_and_flags_override_it(tiny_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job, stored = (
        ["--config", str(tiny_run / "config.toml")],
        read(tiny_run, "run.json")["settings"],
    )
    again = plan_of(parse_arguments(job)[1])
    assert describe(again.method) == stored["method"]
    for part in ("recipe", "task", "preprocessing"):
        assert dataclasses.asdict(getattr(again, part)) == stored[part]
    changed = plan_of(parse_arguments(["relation", "--steps", "7", *job, "--no-joint-norm"])[1])
    assert (changed.recipe.steps, changed.method.joint_norm) == (7, False)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('method = "relation"\nstep = 3', "did you mean steps?"),
        ('method = "relation"\nflip = 1', "true or false"),
        ('method = "relation"\nsteps = "many"', "invalid int value"),
        ('method = "relation"\ntrain-way = 2\nTrain_Way = 3', "twice"),
        ("steps = 3", "no key method"),
        ("steps: 3", "is not TOML"),
    ],
)
def test_a_mistake_in_a_file_is_named(refusal, tmp_path, content, cause):
    (tmp_path / "run.toml").write_text(content, "utf-8-sig")
    assert cause in refusal("train", "--config", tmp_path / "run.toml")


def test_every_file_of_our_tables_parses():
    files = sorted(ROOT.glob("experiments/configs/*.toml"))
    assert len(files) > 10 and all(
        parse_arguments(["--config", str(file)])[1].out for file in files
    )


@pytest.mark.slow
def test_a_run_is_repeated_from_its_file_and_a_users_file_is_kept(cli, tiny_run, tmp_path):
    own = (tiny_run / "config.toml").read_text().replace("#", "# mine:")
    (tmp_path / "config.toml").write_text(own)
    assert cli("train", "--config", tmp_path / "config.toml", "--out", tmp_path)[0] == 0
    assert_identical(load_model(tmp_path).variables, load_model(tiny_run).variables)
    assert (tmp_path / "config.toml").read_text() == own


def test_data_is_known_by_its_images_and_not_by_its_folder(cli, tiny_run, drawings, tmp_path):
    for name in "abc":
        shutil.copytree(drawings, data := tmp_path / name / "images")
        if name == "b":
            shutil.copy(data / "c00" / "0.png", data / "c01" / "0.png")
        task = ["--way", 3, "--shot", 2, "--query", 2, "--episodes", 20, "--json"]
        found = cli("evaluate", "--model", tiny_run, "--data", data, *task)[1]
        (tmp_path / f"{name}.json").write_text(found)
    header = cli("table", *sorted(tmp_path.glob("*.json")), tiny_run)[1].splitlines()[0]
    assert header.split(" | ")[1:] == [
        f"{tmp_path / 'a' / 'images'}, 3-way 2-shot",
        f"{tmp_path / 'b' / 'images'}, 3-way 2-shot |",
    ]


def test_what_makes_a_figure_unfit_to_compare_is_marked(cli, variant):
    marked = variant("marked", 0, 0, "other", transductive=True, pretrained=True, views=8)
    files = variant("plain", 0), marked
    plain_row, marked_row = cli("table", *files)[1].splitlines()[2:4]
    assert "(" not in plain_row and "(transductive; pretrained; 8 views)" in marked_row
    assert [r["caveats"] for r in table(cli, *files)] == [
        "",
        "transductive; pretrained; 8 views",
    ]


def test_own_code_tells_runs_apart_by_what_it_computes():
    request, params = plan("prototypical", open_dataset("glyphs")), {"kernel": np.ones((2, 2))}

    def settings(optimiser=None, augmentation=None):
        origin = provenance_of(request, optimiser, augmentation, params)
        return training_of({}, {}, origin)["settings"]

    found = [settings(), settings(optax.adam(0.1)), settings(optax.adam(0.2))]
    found += [settings(None, lambda key, x: x * 2), settings(None, lambda key, x: x * 3)]
    assert len(set(found)) == 5
    assert [settings(optax.adam(0.1)), settings(None, lambda key, x: x * 2)] == found[1::2]


@pytest.mark.slow
def test_seeds_end_in_one_row_and_each_can_start_from_its_own_run(
    cli, refusal, job, tiny_run, tmp_path
):
    status, out, _ = cli(*job, "--seeds", 0, 1)
    assert status == 0 and out.splitlines()[-1].startswith("| run | ") and "(2 seeds" in out
    assert_identical(*(load_model(run).variables for run in (tmp_path / "run/seed-0", tiny_run)))
    assert "seed-1 already holds a run" in refusal(*job, "--seeds", 2, 1)
    assert not (tmp_path / "run" / "seed-2").exists()
    assert "give --seeds" in refusal(*job, "--resume")

    tuning = [*job, "--init", tmp_path / "run", "--out", tmp_path / "tuned"]
    assert "but no" in refusal(*tuning, "--seeds", 0, 2)
    assert cli(*tuning, "--seeds", 0, 1)[0] == 0
    assert "run/seed-1" in (tmp_path / "tuned" / "seed-1" / "config.toml").read_text()
    rows = table(cli, tmp_path / "run", tmp_path / "tuned")
    assert [(row["run"], row["seeds"]) for row in rows] == [("run", "2"), ("tuned", "2")]


def test_a_dry_run_prints_the_runs_own_file_and_writes_nothing(
    cli, refusal, job, tiny_run, tmp_path
):
    status, out, _ = cli(*job, "--dry-run")
    assert status == 0 and "# train: 13 classes, with 104 images" in out
    assert tomllib.loads(out) == tomllib.loads((tiny_run / "config.toml").read_text())
    assert tomllib.loads(cli(*job, "--dry-run", "--seeds", 1, 2)[1])["seeds"] == [1, 2]
    assert not list(tmp_path.iterdir())
    assert "need 11" in refusal(*job, "--dry-run", "--train-query", 10)
    assert "only one of" in refusal(*job, "--seeds", 0, 1, "--seed=2")
    assert "from 2 to --train-way, which is 4" in refusal(*job, "--dry-run", "--min-train-way", 5)


@pytest.mark.slow
def test_a_run_does_not_resume_with_an_optimiser_that_computes_otherwise(job, tmp_path):
    request = plan_of(parse_arguments(list(map(str, job[1:])))[1])
    run = partial(run_plan, request, tmp_path, episodes=20, resume=True, plots=False)
    assert run(optimiser=optax.adam(1e-2)).result["training"]
    with pytest.raises(InputError, match="own_optimiser was"):
        run(optimiser=optax.adam(1e-3))
    assert run(optimiser=optax.adam(1e-2))


def test_data_with_no_test_split_is_known_by_all_its_classes(drawings):
    data = open_dataset(drawings)
    names = sorted(data.sizes)
    splits = {"val": names}, {"train": names[:5], "val": names[5:]}, {"train": names[:5]}
    digests = [data_digest(dataclasses.replace(data, splits=each), "test") for each in splits]
    assert digests[0] == digests[1] != digests[2]


def test_a_file_may_list_seeds_and_a_typed_seed_wins(tmp_path):
    (file := tmp_path / "run.toml").write_text('method = "relation"\nseeds = [3, 4]')
    assert parse_arguments(["--config", str(file)])[1].seeds == [3, 4]
    assert parse_arguments(["--config", str(file), "--seed", "1"])[1].seeds is None
