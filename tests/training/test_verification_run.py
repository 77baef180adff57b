"""From a folder of signatures to verdicts, as the guide does it."""

import dataclasses
import json

import jax
import numpy as np
import pytest

from fsl_jax import compare, load_model, open_dataset
from fsl_jax.episodes import EpisodeShape, ImageBank, sample_with_classes
from fsl_jax.labelling import search
from fsl_jax.methods import METHODS, Siamese, Triplet, initialise, loss
from fsl_jax.networks import Conv4
from fsl_jax.training import plan
from tests.helpers import noise, python_blocks, write_signatures

CRITERIA = ("supervised-contrastive", "multi-similarity", "arcface")


@pytest.mark.parametrize(
    "method",
    [
        *(kind() for name, kind in METHODS.items() if name != "maml"),
        *(Siamese(criterion=name) for name in CRITERIA),
        Siamese(compares="patches"),
        Triplet(compares="patches"),
    ],
)
def test_every_method_takes_oblong_episodes_with_impostors(method):
    method, sizes = method.clone(encoder=Conv4(4)).for_training_classes(3), np.full(3, 3)
    bank = ImageBank(noise(18, 22, 30, 1).astype(np.uint8), sizes, sizes, sizes)

    def value(key):
        episode, classes = sample_with_classes(key, bank, EpisodeShape(2, 1, 2))
        return loss(method, initialise(method, key, (22, 30, 1)), episode, key, classes)[0]

    assert jax.eval_shape(value, jax.random.key(0)).shape == ()


@pytest.mark.slow
def test_a_run_tells_forgeries_of_new_writers(cli, refusal, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = write_signatures(tmp_path / "signatures", range(9), 6, 3)
    job = ["--data", data, "--impostors", "_forg", "--way", 2, "--shot", 1, "--episodes", 5]
    recipe = ["--recipe", "verification", "--steps", 20, "--image-size", "64x32"]
    status, out, _ = cli("train", "siamese", *job, *recipe, "--out", "runs/signatures")
    run = tmp_path / "runs" / "signatures"
    splits, result = (json.loads((run / f"{n}.json").read_text()) for n in ("splits", "result"))
    assert status == 0 and "5 references  skilled" in out
    assert all(name[:3] in names for names in splits.values() for name in names)
    figures = result["verification"]
    assert figures["impostors"]["random"]["eer"] <= figures["eer"] < 0.2
    again = json.loads(cli("evaluate", "--model", run, *job, "--json")[1])["verification"]
    assert (
        again["eer"] == pytest.approx(figures["eer"]) and load_model(run).preprocessing.width == 64
    )

    write_signatures(tmp_path / "new", [17, 18], 6, 1)
    names = {}
    exec("\n".join(python_blocks("verification.md")), names)
    assert (names["genuine"].same, names["forged"].same) == (True, False)
    query, other = "new/017/0.png", "new/017_forg/0.png"
    strict, loose = (compare(query, other, run, false_accepts=rate) for rate in (0.4, 0.7))
    assert strict.threshold > loose.threshold and strict.score == loose.score
    assert dict(search(query, "new", run, top_k=20)[0][1])[other] == pytest.approx(
        loose.score, 1e-3
    )
    assert "needs 19 validation classes with impostors, and there are 2" in refusal(
        "compare", query, other, "--model", run, "--false-accepts", 0.05
    )


def test_photos_are_verified_by_adapters_on_a_backbone(photos, backbone, monkeypatch):
    monkeypatch.setattr("fsl_jax.training.planning.load_model", lambda name: load_model(backbone))
    monkeypatch.setattr("fsl_jax.training.planning._encoder", lambda encoder, *_: encoder)
    splits = {"train": "ab", "val": "c", "test": "d"}
    data = dataclasses.replace(open_dataset(photos / "new"), splits=splits)
    chosen = plan("siamese", data, "verification", way=2, shot=1, adapter_rank=2)
    assert (chosen.recipe.adapter_rank, chosen.method.compares) == (2, "vectors") and chosen.init
