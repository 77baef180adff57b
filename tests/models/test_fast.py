"""int8, against float32."""

import dataclasses
from unittest import mock

import jax
import numpy as np
import pytest

from fsl_jax import (
    Classifier,
    EpisodeShape,
    FewShotWarning,
    load_model,
    migrations,
    open_dataset,
    save_model,
)
from fsl_jax.evaluation import evaluate
from fsl_jax.models import int8
from fsl_jax.models.fast import int8_error
from fsl_jax.models.onnx_graphs import FLOAT, Builder, session_of
from tests.helpers import PUBLISHED, assert_close, assert_identical, noise, texture

IMAGES = np.stack([texture(kind, 0, (16, 16)) for kind in range(6)])


def in_int8(model):
    return dataclasses.replace(model, origin={"fast": True})


@pytest.mark.parametrize("name", ["vit", "dinov2-swiglu", "dinov2-registers", "siglip"])
def test_each_family_keeps_its_features(name):
    model = load_model(PUBLISHED / name)
    assert 0 < int8_error(model, in_int8(model), IMAGES) < 0.02


def test_a_processor_without_vnni_gets_the_same_features(monkeypatch):
    model = load_model(PUBLISHED / "dinov2")
    usual = in_int8(model).features(IMAGES)
    monkeypatch.setattr(int8, "signed_sums_are_right", lambda: False)
    assert_close(in_int8(model).features(IMAGES), usual, 1e-5)


def test_one_huge_token_does_not_flatten_the_others():
    from onnx import helper

    rows, kernel = noise(9, 32), noise(32, 8, seed=1)
    rows[0] *= 1000

    def error(by_row):
        built = Builder()
        names = "rows", built.product_in_int8("rows", kernel, by_row)
        taken, given = (helper.make_tensor_value_info(name, FLOAT, None) for name in names)
        session = session_of(built.graph([taken], [given]).SerializeToString())
        return np.abs(session.run(None, {"rows": rows})[0] - rows @ kernel)[1:].mean()

    assert error(by_row=True) < 0.1 and error(by_row=False) > 1


def test_an_unknown_model_waits_for_the_examples_and_a_saved_classifier_keeps_the_outcome(
    photos, tmp_path
):
    model = load_model(PUBLISHED / "vit", fast=True)
    assert model.arithmetic == "cpu"
    Classifier.from_examples(photos / "examples", model).save(tmp_path / "a.safetensors")
    assert Classifier.load(tmp_path / "a.safetensors").model.arithmetic == "int8"
    with pytest.warns(FewShotWarning, match="needs two images"):
        Classifier.from_examples({"a": photos / "examples" / "a" / "0.png"}, model)


def test_a_model_that_int8_breaks_stays_in_float32_alone_and_beside_another(photos, tmp_path):
    model = load_model(PUBLISHED / "vit")
    variables = jax.tree.map(np.array, model.variables)
    layers = variables["params"]["encoder"]
    for number in range(4):  # one huge channel, which the next layer scales down again
        for part in ("scale", "bias"):
            layers[f"encoder.layer.{number}.norm2"][part][0] *= 1e4
        layers[f"encoder.layer.{number}.mlp.fc1"]["kernel"][0] /= 1e4
    save_model(dataclasses.replace(model, variables=variables), path := tmp_path / "a.safetensors")
    for name, arithmetic in [(f"{path}+{PUBLISHED / 'siglip'}", "cpu+int8"), (path, "cpu")]:
        with pytest.warns(FewShotWarning, match="vit stays in float32"):
            fast = Classifier.from_examples(photos / "examples", load_model(name, fast=True))
        assert fast.model.arithmetic == arithmetic
    assert_identical(
        fast.examples.features,
        Classifier.from_examples(photos / "examples", path).examples.features,
    )


def test_evaluate_checks_an_unknown_model_too(photos):
    model, dataset = load_model(PUBLISHED / "vit", fast=True), open_dataset(photos / "new")
    images = dataset.read(list(dataset.sizes), model.preprocessing)
    with mock.patch.object(int8, "_layers", wraps=int8._layers) as built:
        evaluate(model, images, EpisodeShape(2, 1, 1), episodes=2)
    assert built.call_count == 1


def test_a_fast_model_of_version_3_keeps_one_scale_for_all_tokens():
    stored = {"origin": {"fast": True}, "preprocessing": {}}
    origin = migrations.model_file(stored, {}, version=3)[0]["origin"]
    model = dataclasses.replace(load_model(PUBLISHED / "vit"), origin=origin)
    with mock.patch.object(Builder, "add", autospec=True, side_effect=Builder.add) as add:
        model.embed(IMAGES)
    operators = {call.args[1] for call in add.call_args_list}
    assert "MatMulInteger" in operators and "ReduceMax" not in operators
