"""The same request gives the same run from Python and from the command."""

import dataclasses
import json
import re
import tomllib

import jax
import numpy as np
import optax
import pytest

from fsl_jax import Dataset, InputError, Model, Preprocessing, load_model, migrations, open_dataset
from fsl_jax.cli.train import make_parser
from fsl_jax.episodes import EpisodeShape
from fsl_jax.methods import MAML, METHODS, Prototypical, Relation
from fsl_jax.methods.description import describe, differences
from fsl_jax.networks import Conv4, DinoV2Small
from fsl_jax.training import Recipe, plan, run, succession, train
from fsl_jax.training.flag_files import RECIPES
from tests.helpers import ROOT, assert_identical, texture

TASK = EpisodeShape(3, 2, 2)


@pytest.fixture(scope="module")
def textures():
    labels = np.arange(12).repeat(4)
    return Dataset.from_arrays([texture(k, n) for n, k in enumerate(labels)], labels)


@pytest.fixture
def decided(monkeypatch, textures, tmp_path):
    """The plan that `train` comes to, without the training."""

    def stop(plan, *_):
        raise InputError(plan)

    def decided(method, recipe, **options):
        monkeypatch.setattr(run, "prepare_run", stop)
        with pytest.raises(InputError) as caught:
            train(method, textures, recipe, out=tmp_path, task=TASK, **options)
        return caught.value.args[0]

    return decided


def test_python_trains_the_commands_model_and_draws_its_plots(tiny_run, drawings, tmp_path):
    recipe = Recipe(40, 1, train_way=4, validations=2, optimiser="adam")
    options = {"task": TASK, "episodes": 20, "preprocessing": Preprocessing(22)}
    outcome = train(Relation(Conv4(8)), open_dataset(drawings), recipe, out=tmp_path, **options)
    assert_identical(outcome.model.variables, load_model(tiny_run).variables)
    for name in ("plots/curves.png", "plots/episode.png", "plots/confusion.png", "splits.json"):
        assert (tmp_path / name).read_bytes() == (tiny_run / name).read_bytes()


def test_turned_photos_are_no_new_classes_unless_asked(decided, textures):
    recipe = decided(Relation(), Recipe()).recipe
    assert (recipe.orientations, recipe.flip, recipe.train_way) == (1, True, 6)
    assert recipe == plan("relation", textures, way=3, shot=2).recipe
    assert decided(Relation(), Recipe(orientations=8)).recipe.orientations == 8


@pytest.mark.parametrize(("name", "first"), [("maml", "prototypical"), ("r2d2", "baseline")])
def test_a_recipe_that_only_fine_tunes_asks_for_its_start_and_keeps_its_rate(textures, name, first):
    with pytest.raises(InputError, match=f"train {first} with the same recipe first"):
        plan(name, textures, "cifar", way=3, shot=2)
    start = plan(first, textures, "cifar", way=3, shot=2)
    init = Model(start.method, {}, start.preprocessing)
    found = plan(name, textures, "cifar", way=3, shot=2, init=init, train_shot=1)
    assert found.method.encoder == start.method.encoder
    assert found.recipe.learning_rate == {"maml": 1e-4, "r2d2": 3e-4}[name]


def test_an_older_maml_run_is_known_to_have_trained_without_the_later_settings():
    older = {"settings": {"method": {"name": "maml", "settings": {"inner_steps": 5}}}}
    stored = migrations.run_settings(older)["method"]
    assert differences(stored, describe(MAML())) == []
    assert differences(stored, describe(MAML(encoder_share=0.1))) == [
        "settings.encoder_share was 1.0, now 0.1"
    ]


@pytest.mark.parametrize("origin", [{"pretrained": "as published"}, {"command": "fine-tuned"}])
def test_a_large_backbone_is_fine_tuned_gently_every_time(decided, textures, origin):
    init = Model(Prototypical(DinoV2Small()), {}, Preprocessing(224, "rgb"), origin=origin)
    found = decided(Prototypical(), Recipe(), init=init)
    assert (found.recipe.learning_rate, found.method.encoder) == (1e-5, DinoV2Small())
    assert found.recipe == plan("prototypical", textures, way=3, shot=2, init=init).recipe


@pytest.mark.slow
def test_train_takes_an_optimiser_and_an_augmentation(textures, tmp_path):
    def mean_loss(name, **options):
        recipe, small = Recipe(2, 1, train_way=3, validations=1), Preprocessing(16, "rgb")
        options |= {"task": TASK, "episodes": 5, "preprocessing": small, "out": tmp_path / name}
        return train(Prototypical(Conv4(4)), textures, recipe, **options)

    outcome = mean_loss("a", optimiser=optax.set_to_zero(), augmentation=lambda key, x: 0 * x)
    assert outcome.metrics[0]["loss"] == pytest.approx(np.log(3), abs=1e-4)  # all images are alike
    biases = [
        leaf
        for path, leaf in jax.tree.leaves_with_path(outcome.model.variables["params"])
        if path[-1].key == "bias"
    ]
    assert biases and not np.any(biases)
    assert json.loads((tmp_path / "a" / "result.json").read_text())["data"] == "arrays"


def test_arrays_in_any_order_become_classes_and_splits():
    images = np.arange(5, dtype=np.uint8)[:, None, None] * np.ones((5, 8, 8), np.uint8) * 50
    dataset = Dataset.from_arrays(images, ["b", "a", "c", "b", "a"], splits={"test": ["c"]})
    read = dataset.read(["a", "b"], Preprocessing(8, "grey"))
    assert read.images[:, 0, 0, 0].tolist() == [50, 200, 0, 150]
    assert dataset.splits == {"test": ["c"], "train": ["a", "b"]}
    with pytest.raises(InputError, match="5 images and 2 labels"):
        Dataset.from_arrays(images, [0, 1])


def test_python_names_the_argument_and_the_command_the_flag(refusal):
    with pytest.raises(InputError, match=r"^train_way must be at least 2"):
        dataclasses.replace(Recipe(), train_way=1)
    assert "--train-way must be at least 2" in refusal("train", "relation", "--train-way", 1)


def test_equal_recipes_train_alike_and_a_given_default_is_no_omission(decided):
    copied = Recipe(**dataclasses.asdict(Recipe(steps=7)))
    assert copied == Recipe(steps=7) != Recipe(steps=7, orientations=8)
    assert decided(Relation(), copied).recipe == decided(Relation(), Recipe(steps=7)).recipe
    whole = decided(Relation(), copied).recipe
    assert decided(Relation(), whole).recipe == whole == whole.filled()


def test_the_seed_changes_the_training_alone(textures):
    first, second = (plan("relation", textures, way=3, shot=2, seed=seed) for seed in (0, 1))
    assert first._replace(seed=1) == second


def test_a_resumed_run_keeps_the_seeds_that_it_began_with(textures, tmp_path):
    stored = json.loads((ROOT / "tests/samples/version-1/interrupted-run/run.json").read_text())
    stored["settings"]["seed"] = 3  # there, it chose the split too
    (tmp_path / "run.json").write_text(json.dumps(stored))
    assert plan("relation", textures, way=3, shot=2, seed=3, resuming=tmp_path).split_seed == 3
    assert succession.begun_in(tmp_path).evaluation_seed == 3


def test_every_key_of_a_named_recipe_is_a_flag_of_its_method():
    """A misspelt table would otherwise be passed over in silence."""
    layers = {"fixed", "from-task", "on-drawings", "on-photos", "backbone-on-photos"}

    def check(table, flags, tables):
        for key, value in table.items():
            if not isinstance(value, dict):
                assert key == "fine-tunes" or f"--{key}" in flags
            elif key in tables & METHODS.keys():
                check(value, make_parser(key).flags, layers)
            else:
                assert key in tables or re.fullmatch(r"\d+-way-\d+-shot(-on-photos)?", key)
                check(value, flags, set())

    files = sorted(ROOT.glob("fsl_jax/training/recipes/*.toml"))
    assert [file.stem for file in files] == sorted(RECIPES)
    common = set.intersection(*(set(make_parser(method).flags) for method in METHODS))
    for file in files:
        check(tomllib.loads(file.read_text()), common, layers | METHODS.keys())
