"""The Relation Network on a frozen backbone's maps."""

import dataclasses
import json

import pytest

from fsl_jax import Preprocessing, load_model, save_model
from tests.helpers import assert_identical, count_embedded, write_textures


@pytest.mark.slow
def test_it_trains_on_maps_that_are_computed_once_and_then_predicts(
    cli, backbone, photos, tmp_path, monkeypatch
):
    start = dataclasses.replace(load_model(backbone), preprocessing=Preprocessing(128, "rgb"))
    save_model(start, tmp_path / "start.safetensors")
    data = write_textures(tmp_path / "data", [f"c{n:02}" for n in range(12)], 4)
    job = ["--init", tmp_path / "start.safetensors", "--freeze-backbone", "--data", data]
    job += ["--way", 2, "--shot", 1, "--episodes", 20, "--steps", 60, "--out", tmp_path / "run"]
    embedded = count_embedded(monkeypatch)
    status, out, _ = cli("train", "relation", *job)
    assert status == 0 and "with the head auto" in out and 48 <= sum(embedded) < 4 * 48
    model = load_model(tmp_path / "run")
    assert_identical(model.variables["params"]["encoder"], start.variables["params"]["encoder"])
    job = ["--model", tmp_path / "run", "--support", photos / "examples", "--data", photos / "new"]
    for head in ("auto", "model"):
        assert json.loads(cli("evaluate", *job, "--head", head, "--json")[1])["accuracy"] > 0.5
