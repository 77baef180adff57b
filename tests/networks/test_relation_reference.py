"""The authors' trained weights, and what PyTorch computes with them in float64."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

from fsl_jax.episodes import Episode
from fsl_jax.methods import Relation, initialise
from tests.helpers import assert_close

pytestmark = pytest.mark.usefixtures("optimised")


def as_ours(name, array):
    """Our name and layout for one of their arrays."""
    part, layer, *rest = name.split(".")
    part, number = {"encoder": "encoder", "relation": "head"}[part], int(layer[-1]) - 1
    if layer.startswith("fc"):
        if name.endswith("fc1.weight"):  # they flatten channels first
            array = array.reshape(8, 64, -1).transpose(0, 2, 1).reshape(8, -1)
        return (part, f"Dense_{number}", "kernel" if rest == ["weight"] else "bias"), array.T
    kind = {"0.weight": "kernel", "1.weight": "scale", "1.bias": "bias"}.get(".".join(rest))
    return (part, f"Block_{number}", kind), array.transpose(
        2, 3, 1, 0
    ) if array.ndim == 4 else array


@pytest.mark.parametrize("name", ["omniglot_5way_5shot", "miniimagenet_5way_1shot"])
@pytest.mark.slow
def test_scores_loss_and_gradients(name, real_data):
    stored = dict(np.load(real_data / "relation_reference" / f"{name}.npz"))
    support, query = ((stored[part] / 255 - 0.92206) / 0.08426 for part in ("support", "query"))
    episode = Episode(support.reshape(5, -1, *support.shape[1:]), query, stored["query_labels"])
    method = Relation(joint_norm=False, shot_pooling="sum")
    fresh = jax.jit(lambda: initialise(method, jax.random.key(0), query.shape[1:]))()
    theirs = dict(as_ours(n, a) for n, a in stored.items() if n.startswith(("encoder", "relation")))
    params = unflatten_dict({path: theirs[path] for path in flatten_dict(fresh["params"])})

    def apply(params, entry):
        variables = fresh | {"params": params}
        return method.apply(variables, episode, method=entry, mutable=["batch_stats"])[0]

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
