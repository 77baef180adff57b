"""What differs on an accelerator, as far as a CPU can show it."""

import re

import jax
import numpy as np
import pytest

from fsl_jax import Encoder, load_model
from fsl_jax.batches import in_batches
from fsl_jax.jobs.feature_cache import FeatureCache
from tests.helpers import SKETCHES


def test_the_next_batch_is_sent_before_the_last_is_fetched():
    events = []

    class Result:
        def __init__(self, rows):
            self.rows = rows
            events.append("sent")

        def __array__(self, dtype=None, copy=None):
            events.append("fetched")
            return self.rows

    assert in_batches([Result], np.arange(5), 2).tolist() == [0, 1, 2, 3, 4]
    assert events == ["sent", "sent", "fetched", "sent", "fetched", "fetched"]


def test_every_product_of_features_asks_for_full_precision(backbone):
    lowered = jax.jit(load_model(backbone).features).trace(np.zeros((1, 32, 32, 3), np.uint8))
    text = lowered.lower(lowering_platforms=("cuda",)).as_text()
    products = re.findall(r"stablehlo\.(?:convolution|dot_general).*", text)
    assert len(products) >= 20 and all("HIGHEST" in line for line in products)


def test_batches_and_cached_features_follow_the_device(backbone, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    model = load_model(backbone)
    on_cpu = model.batch_for(1000)
    FeatureCache(model, ["vector"]).put({"image": b"features"})
    assert FeatureCache(model, ["vector"]).get("image") == b"features"
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert model.batch_for(1000) > on_cpu
    assert FeatureCache(load_model(backbone), ["vector"]).get("image") is None


def test_running_out_of_memory_is_one_line(refusal, monkeypatch):
    def fail(message):
        def features(*_, **__):
            raise jax.errors.JaxRuntimeError(message)

        monkeypatch.setattr(Encoder, "features", features)
        return refusal(
            "predict", "--support", SKETCHES / "examples", SKETCHES / "new", "--no-cache"
        )

    assert fail("RESOURCE_EXHAUSTED: Out of memory").startswith("error: the memory ran out")
    with pytest.raises(jax.errors.JaxRuntimeError):
        fail("INTERNAL: anything else")
