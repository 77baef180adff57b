import json

import numpy as np
import pytest

from fsl_jax import ImageSet, load_model, open_dataset
from fsl_jax.evaluation import retrieval
from tests.helpers import TINY


def test_matches_a_loop_over_the_queries(tiny_run, drawings):
    model, dataset = load_model(tiny_run), open_dataset(drawings)
    pixels = dataset.read(list(dataset.sizes)[:3], model.preprocessing).images
    images = ImageSet(pixels[:18], tuple("abcd"), np.array([8, 6, 1, 3]))
    features, labels, rows = model.embed(images.images), images.labels, []
    one_way = model.score(features[:, None], features)
    scores = one_way + one_way.T
    for query in np.flatnonzero(labels != 2):
        hits = [labels[n] == labels[query] for n in np.argsort(-scores[query]) if n != query]
        precisions = [np.mean(hits[: n + 1]) * hits[n] for n in range(sum(hits))]
        rows.append([hits[0], any(hits[:3]), np.mean(precisions)])
    expected = dict(zip(["recall@1", "recall@3", "map@r"], np.mean(rows, axis=0), strict=True))
    assert retrieval(model, images, ks=(1, 3)) == pytest.approx(expected)


def test_the_command_adds_it_to_the_result(cli, tiny_run, drawings):
    job = ["evaluate", "--model", tiny_run, "--data", drawings, *TINY[4:12], "--retrieval"]
    figures = json.loads(cli(*job, "--json")[1])["retrieval"]
    assert 0.25 < figures["map@r"] <= figures["recall@1"] <= figures["recall@8"]
    assert f"recall@1 {figures['recall@1']:.1%}" in cli(*job)[1]
