"""ONNX files and functions as encoders."""

import json
import pickle
import shutil

import numpy as np
import onnx
import pytest
from onnx import helper

from fsl_jax import Classifier, Encoder, InputError, Preprocessing, compare, load_model, search
from fsl_jax.models.onnx_graphs import FLOAT, Builder
from fsl_jax.system.files import digest_of
from tests.helpers import PUBLISHED, ROOT, assert_close, noise

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 8, 12, 3), np.uint8)
MIXER = noise(3, 6)
IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def write_network(path, shape=("n", 3, 8, 12), mixer=MIXER, outputs=("vector",), **saving):
    """It mixes the mean colours, less those of the whole batch's first image times 0.1."""
    built, axes = Builder(), np.array([1, 2] if shape[3] in (1, 3) else [2, 3])
    colours = built.add("ReduceMean", "pixels", axes, keepdims=0)
    first = built.add("Mul", built.add("Gather", colours, np.array([0])), np.float32(0.1))
    built.add("MatMul", built.add("Sub", colours, first), mixer, outputs=["vector"])
    built.add("Identity", "pixels", outputs=["maps"])
    built.add("Identity", "vector", outputs=["again"])
    given = [helper.make_tensor_value_info(name, FLOAT, None) for name in outputs]
    graph = built.graph([helper.make_tensor_value_info("pixels", FLOAT, shape)], given)
    graph.graph.name = "theirs"
    onnx.save(graph, path, **saving)
    return path


def expected(images, mean=IMAGENET[0], deviation=IMAGENET[1], mixer=MIXER):
    return 0.9 * ((images / 255 - mean) / deviation).mean(axis=(1, 2)) @ mixer


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shape": ("n", 8, 12, 3)},
        {"shape": (1, 3, 8, 12)},
        {"shape": (2, 3, 8, 12)},
        {"outputs": ("maps", "vector")},
        {"save_as_external_data": True, "size_threshold": 60, "location": "net.data"},
    ],
)
def test_a_graph_gets_its_own_size_imagenets_scaling_and_one_image_at_a_time(tmp_path, options):
    model = load_model(write_network(tmp_path / "net.ONNX", **options))
    assert model.preprocessing.shape == (8, 12, 3)
    assert_close(model.embed(IMAGES), expected(IMAGES))


def test_a_preprocessors_file_sets_what_the_graph_leaves_open(tmp_path):
    path = write_network(tmp_path / "net.onnx", ("n", "c", "h", "w"))
    assert load_model(path).preprocessing.shape == (224, 224, 3)
    told = {"size": {"height": 8, "width": 12}, "image_mean": [0.1] * 3, "image_std": [2, 3, 4]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(told))
    assert load_model(path).preprocessing.shape == (8, 12, 3)
    assert_close(load_model(path).embed(IMAGES), expected(IMAGES, 0.1, [2, 3, 4]))


def test_a_hand_written_preprocessor_is_found_read_and_said(cli, photos, tmp_path):
    (tmp_path / "onnx").mkdir()
    path = write_network(tmp_path / "onnx" / "model.onnx")
    (tmp_path / "preprocessor_config.json").write_text('{"mean": 0.25, "std": [2, 3, 4]}')
    assert_close(load_model(path).embed(IMAGES), expected(IMAGES, 0.25, [2, 3, 4]))
    said = cli("check", "--support", photos / "examples", "--model", path)[2]
    assert "12x8 pixels from 0 to 1, less a mean of 0.25 0.25 0.25, over a std of 2 3 4" in said


def test_a_graph_may_drop_the_axis_of_its_batch(tmp_path):
    graph = onnx.load(path := write_network(tmp_path / "net.onnx"))
    graph.graph.node.append(helper.make_node("Squeeze", ["vector"], ["squeezed"]))
    graph.graph.output[0].CopyFrom(helper.make_tensor_value_info("squeezed", FLOAT, None))
    onnx.save(graph, path)
    assert_close(load_model(path).embed(IMAGES), expected(IMAGES))


@pytest.mark.parametrize(
    ("model", "advice"),
    [(PUBLISHED / "vit" / "config.json", "as its folder"), (len, "Encoder.from_function")],
)
def test_a_model_in_another_form_is_shown_the_way_in(photos, model, advice):
    with pytest.raises(InputError, match=advice):
        Classifier.from_examples(photos / "examples", model)


def test_a_graph_of_one_channel_gets_grey_images(tmp_path):
    model = load_model(write_network(tmp_path / "net.onnx", ("n", 1, 8, 12), MIXER[:1]))
    assert model.preprocessing.colour == "grey"
    grey = IMAGES[..., :1]
    assert_close(model.embed(grey), expected(grey, 0.449, 0.226, MIXER[:1]))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": ("n", 4, 8, 8), "mixer": noise(4, 6)}, "1 or 3 channels"),
        ({"outputs": ("maps",)}, r"a vector .* gave the shape \(1, 3, 8, 12\)"),
        ({"outputs": ("vector", "again")}, "one output of vectors"),
        ({"shape": ("n", "c", 8, 8), "mixer": noise(5, 6)}, "fails on an input"),
    ],
)
def test_a_graph_of_another_kind_is_refused_with_the_cause(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        load_model(write_network(tmp_path / "net.onnx", **options))


def test_a_damaged_file_and_an_exported_classifier_are_named(tmp_path):
    (tmp_path / "bad.onnx").write_text("no graph")
    with pytest.raises(InputError, match="as an ONNX network"):
        load_model(tmp_path / "bad.onnx")
    with pytest.raises(InputError, match="is an exported classifier"):
        load_model(ROOT / "tests" / "samples" / "version-4" / "classifier.onnx")


def test_a_saved_classifier_holds_its_graph_and_the_cache_tells_two_apart(photos, tmp_path):
    path, saved = write_network(tmp_path / "net.onnx"), tmp_path / "saved.safetensors"
    classifier, digest = Classifier.from_examples(photos / "examples", path), path.read_bytes()
    before = classifier.predict(photos / "new")
    classifier.save(saved)
    other = Classifier.from_examples(photos / "examples", write_network(path, mixer=-MIXER))
    assert_close(other.examples.features.vector, -classifier.examples.features.vector)
    loaded = Classifier.load(saved, cache=False)
    assert loaded.predict(photos / "new") == before
    assert loaded.model.description["encoder"]["settings"]["sha256"] == digest_of([digest])
    assert str(tmp_path).encode() not in saved.read_bytes()
    assert_close(pickle.loads(pickle.dumps(loaded.model)).embed(IMAGES), expected(IMAGES))
    with pytest.raises(InputError, match=r"can be saved as \.safetensors"):
        classifier.export(tmp_path / "a.onnx")


@pytest.mark.parametrize("kind", ["onnx", "folder", "both"])
def test_every_command_takes_each_kind(cli, refusal, photos, tmp_path, kind):
    graph, folder = write_network(tmp_path / "net.onnx"), PUBLISHED / "dinov2"
    model = ["--model", {"onnx": graph, "folder": folder, "both": f"{graph}+{folder}"}[kind]]
    support, query = ["--support", photos / "examples"], photos / "new" / "b" / "5.png"

    def result(*arguments):
        status, out, err = cli(*arguments, *model)
        assert status == 0, err
        return out and json.loads(out)

    assert result("predict", *support, query, "--format", "json")[0]["label"] == "b"
    task = ["--way", 3, "--shot", 2, "--episodes", 5, "--json"]
    figures = result("evaluate", "--data", photos / "new", *task)
    assert figures["accuracy"] > 0.8 and figures["pretrained"]
    assert figures["backbone"] == {"onnx": "net.onnx", "folder": "dinov2"}.get(
        kind, "net.onnx+dinov2"
    )
    result("embed", photos / "new", "--out", tmp_path / "a.npz")
    assert np.load(tmp_path / "a.npz")["features"].shape[1] == {"onnx": 6, "folder": 16}.get(
        kind, 22
    )
    assert (
        "/b/"
        in cli("search", query, "--in", photos / "examples", "--top-k", 1, *model)[1].split()[-2]
    )
    assert result("compare", query, photos / "new" / "b" / "6.png", *support, "--json")["same"]
    if kind != "folder":
        job = ["train", "prototypical", "--data", photos / "new", "--init", model[1]]
        assert "must be one Flax network" in refusal(*job, "--out", tmp_path / "run")


def colours(images):
    assert images.dtype == np.uint8 and images.shape[1:] == (8, 8, 3)
    return images.mean(axis=(1, 2)).tolist()


def test_a_function_serves_in_the_jobs_and_cannot_be_saved(photos, tmp_path):
    model = Encoder.from_function(colours, Preprocessing(8, "rgb"))
    classifier = Classifier.from_examples(photos / "examples", model)
    assert [each.label for each in classifier.predict(photos / "new")] == sorted("abcd" * 6)
    first, second = (photos / "new" / "a" / f"{n}.png" for n in (5, 6))
    assert compare(first, second, model).same is None
    ((_, matches),) = search(first, photos / "examples", model)
    assert "/a/" in matches[0].path
    with pytest.raises(InputError, match="a file holds no code"):
        classifier.save(tmp_path / "a.safetensors")
    assert not list(tmp_path.iterdir())


def test_two_functions_share_no_cached_features(photos):
    one, other = (
        Classifier.from_examples(
            photos / "examples", Encoder.from_function(f, Preprocessing(8, "rgb"))
        )
        for f in (colours, lambda images: colours(255 - images))
    )
    assert_close(one.examples.features.vector, 255 - other.examples.features.vector)


def test_an_encoder_that_was_never_calibrated_gives_no_score_until_the_examples_can(photos):
    model = Encoder.from_function(colours, Preprocessing(8, "rgb"))
    few = {name: photos / "examples" / name / "0.png" for name in "ab"}
    scores = [
        Classifier.from_examples(support, model, head="model").predict(photos / "new")[0].score
        for support in (few, photos / "examples")
    ]
    assert scores[0] is None and scores[1] > 0.5


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda images: images, "must give a vector"),
        (lambda images: np.ones((1, 4)), "must give a vector"),
        (lambda images: np.full((len(images), 4), np.nan), "NaN"),
        (lambda images: {"vectors": images}, "gave a dict"),
        (lambda images: np.random.default_rng().normal(size=(len(images), 9)), "evaluation mode"),
        (lambda images: np.divide(colours(images), images.mean()), "evaluation mode"),
    ],
)
def test_a_function_that_gives_no_vectors_is_refused(photos, function, cause):
    model = Encoder.from_function(function, Preprocessing(8, "rgb"))
    with pytest.raises(InputError, match=cause):
        Classifier.from_examples(photos / "examples", model)


def test_a_folder_may_have_a_plus_in_its_name(tmp_path):
    assert load_model(str(shutil.copytree(PUBLISHED / "vit", tmp_path / "a+b"))).network.depth == 4
