"""The authors' trained weights, and what PyTorch computes with them in float64."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from experiments.authors_weights import METHOD, as_ours, model_of, variables_of
from fsl_jax.episodes import Episode
from fsl_jax.methods.functional import transductive_score
from tests.helpers import assert_close

pytestmark = pytest.mark.usefixtures("optimised")


@pytest.mark.parametrize("name", ["omniglot_5way_5shot", "miniimagenet_5way_1shot"])
@pytest.mark.slow
def test_scores_loss_and_gradients(name, real_data):
    stored = dict(np.load(real_data / "relation_reference" / f"{name}.npz"))
    support, query = ((stored[part] / 255 - 0.92206) / 0.08426 for part in ("support", "query"))
    episode = Episode(support.reshape(5, -1, *support.shape[1:]), query, stored["query_labels"])
    fresh = variables_of(stored, query.shape[1:])
    params = fresh["params"]

    def apply(params, entry):
        variables = fresh | {"params": params}
        return METHOD.apply(variables, episode, method=entry, mutable=["batch_stats"])[0]

    logits = jax.jit(lambda params: apply(params, "transductive_score"))(params)
    loss, gradients = jax.jit(jax.value_and_grad(lambda params: apply(params, "loss")[0]))(params)
    np.testing.assert_allclose(jax.nn.sigmoid(logits), stored["scores"], atol=1e-4)
    assert loss == pytest.approx(stored["loss"], abs=1e-4)
    expected = dict(as_ours(n[5:], a) for n, a in stored.items() if n.startswith("grad."))
    assert len(expected) == 5
    for path, gradient in expected.items():
        assert_close(
            flatten_dict(gradients)[path] / np.linalg.norm(gradient),
            gradient / np.linalg.norm(gradient),
            1e-3,
        )


@pytest.mark.slow
def test_their_model_takes_our_pixels(real_data):
    stored = dict(np.load(real_data / "relation_reference" / "miniimagenet_5way_1shot.npz"))
    episode = Episode(stored["support"][:, None] / 255, stored["query"] / 255, np.zeros(0))
    logits = jax.jit(transductive_score, static_argnums=0)(
        METHOD, model_of(stored).variables, episode
    )
    np.testing.assert_allclose(jax.nn.sigmoid(logits), stored["scores"], atol=1e-3)
