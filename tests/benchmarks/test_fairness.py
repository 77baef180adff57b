"""The contenders do the same work. Nothing here is timed."""

import json
import re

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

from benchmarks.cases import Case
from benchmarks.jax_side import make_method
from fsl_jax.episodes import split_episode
from fsl_jax.heads import HEADS
from fsl_jax.methods import initialise
from tests.helpers import assert_close, clusters, finish, start, texture, unit

pytestmark = pytest.mark.slow
CASES = {
    "relation": Case("relation", 3, 2, 2),
    "relation-colour": Case("relation", 2, 1, 2, size=84, channels=3),
    "siamese": Case("siamese", 4, 1, 2),
    "triplet": Case("triplet", 4, 1, 2),
}
PLAIN_LAYERS = {"kernel": "Conv_0", "scale": "BatchNorm_0", "bias": "BatchNorm_0"}
TORCH_LAYERS = {"kernel": "0.weight", "scale": "1.weight", "bias": "1.bias"}


def in_jax(method, params, pixels, case):
    statistics = jax.jit(initialise, static_argnums=(0, 2))(
        method, jax.random.key(0), pixels.shape[2:]
    )

    def loss(params):
        variables = {**statistics, "params": unflatten_dict(params)}
        episode = split_episode(pixels, case.shot)
        return method.apply(variables, episode, mutable=["batch_stats"])[0][0]

    with jax.default_matmul_precision("highest"):
        return jax.jit(jax.value_and_grad(loss))(params)


@pytest.fixture(scope="module", params=CASES)
def ours(request):
    return problem(CASES[request.param])


def problem(case):
    rng = np.random.default_rng(0)
    method = make_method(case.method, plain=False)
    shape = (case.size, case.size, case.channels)
    pixels = rng.random((case.way, case.shot + case.query, *shape), np.float32)
    fresh = jax.jit(initialise, static_argnums=(0, 2))(method, jax.random.key(0), shape)["params"]
    params = {
        path: np.asarray(leaf) + 0.02 * rng.standard_normal(leaf.shape, np.float32)
        for path, leaf in flatten_dict(fresh).items()
    }
    return case, pixels, params, *in_jax(method, params, pixels, case)


def test_plain_jax_has_the_same_loss_and_gradients(ours):
    case, pixels, params, loss, gradients = ours

    def renamed(tree):
        return {
            (*path[:2], PLAIN_LAYERS[path[2]], path[2]) if "Block" in path[1] else path: leaf
            for path, leaf in tree.items()
        }

    plain = in_jax(make_method(case.method, plain=True), renamed(params), pixels, case)
    assert_close(plain[0], loss)
    assert_close(plain[1], renamed(gradients), 1e-2)


@pytest.mark.parametrize("factorised", [False, True])
def test_pytorch_has_the_same_loss_and_gradients(ours, factorised):
    torch = pytest.importorskip("torch", reason="needs the bench extra")
    from benchmarks.torch_networks import Network

    def renamed(tree):
        found = {}
        for (part, *layer, kind), leaf in tree.items():
            if layer and "Block" in layer[0]:
                name = f"{part}.{layer[0][-1]}.{TORCH_LAYERS[kind]}"
            else:
                place = f"dense.{2 * int(layer[0][-1])}" if layer else part
                name = f"{place}.{kind.replace('kernel', 'weight')}"
            found[name] = as_torch(leaf)
        return found

    case, pixels, params, loss, gradients = ours
    network, weights = Network(case, factorised), renamed(params)
    for name, parameter in network.named_parameters():
        parameter.data = torch.from_numpy(weights[name]).contiguous()
    theirs = network(torch.from_numpy(pixels).flatten(0, 1).permute(0, 3, 1, 2))
    theirs.backward()
    assert_close(theirs.item(), loss)
    found = {name: parameter.grad.numpy() for name, parameter in network.named_parameters()}
    assert_close(found, renamed(gradients), 1e-2)


def as_torch(leaf):
    return np.array(leaf.transpose(3, 2, 0, 1) if leaf.ndim == 4 else leaf.T)


def resnet12_name(path):
    if path[0] == "projection":
        return "projection.weight"
    stage, layer, kind = f"encoder.{path[1][-1]}", path[2], path[-1]
    number = int(layer[-1]) + layer.startswith("kernel")
    place = f"layers.{number - 1}" if number else "shortcut"
    return f"{stage}.{place}.{TORCH_LAYERS.get(kind, '0.weight')}"


def maml_name(path):
    return f"weights.{3 * int(path[1][-1]) + list(TORCH_LAYERS).index(path[2])}"


@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize(
    ("method", "renamed", "implementations"),
    [
        ("resnet12", resnet12_name, ["torch-eager"]),
        ("maml", maml_name, ["torch-eager", "torch-func"]),
    ],
)
def test_resnet12_and_second_order_maml_match_pytorch(method, renamed, implementations):
    torch = pytest.importorskip("torch", reason="needs the bench extra")
    from benchmarks.torch_side import make_network

    case, pixels, params, loss, gradients = problem(Case(method, 3, 2, 2, size=16, channels=3))
    images = torch.from_numpy(pixels).flatten(0, 1).permute(0, 3, 1, 2).contiguous()
    for implementation in implementations:
        network = make_network(case, implementation)
        parameters = {path: network.get_parameter(renamed(path)) for path in params}
        for path, parameter in parameters.items():
            parameter.data = (
                torch.from_numpy(as_torch(params[path])).reshape(parameter.shape).contiguous()
            )
        theirs = network(images[None] if implementation == "torch-func" else images)
        theirs.backward()
        assert_close(theirs.item(), loss, 1e-3)
        for path, parameter in parameters.items():
            assert_close(parameter.grad.numpy().ravel(), as_torch(gradients[path]).ravel(), 5e-2)


@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize("name", ["resnet18", "dinov2-small"])
def test_the_peers_give_the_same_features(pretrained, name, tmp_path):
    pytest.importorskip("torch", reason="needs the bench extra")
    from benchmarks import photo_weights, torch_inference

    model, images = pretrained(name), np.stack([texture(n, 0, (224, 224)) for n in range(4)])
    photo_weights.write(model, tmp_path / "weights")
    ours = model.embed(images, batch=2)
    for runtime in ("torch", "onnxruntime"):
        network = torch_inference.make_network(str(tmp_path / "weights"), runtime, 2)
        assert_close(unit(network(images)), ours, 1e-3)


@pytest.mark.parametrize("name", ["mean", "ridge", "tim"])
def test_the_peers_heads_give_the_same_scores(name):
    torch = pytest.importorskip("torch", reason="needs the bench extra")
    from benchmarks import torch_inference

    (support, labels, query), head = clusters([4, 4, 4]), HEADS[name]()
    inputs = map(torch.from_numpy, (unit(support).reshape(3, 4, -1), unit(query)))
    ours = head.score(head.fit(support, labels, 3), query)
    assert_close(torch_inference.HEADS[name](*inputs).numpy(), ours, 2e-3)


def test_the_inference_command_prints_the_fields_of_the_contract():
    pytest.importorskip("torch", reason="needs the bench extra")
    flags = ["--cases", "mean", "--rounds", 1, "--seconds", 0.01, "--json"]
    ours, theirs = json.loads(finish(start("-m", "benchmarks.inference", *flags)))
    assert (ours["case"], ours["implementation"]) == ("mean", "fsl-jax")
    assert ours["ratio_to_peer"] == ours["episodes_per_second"] / theirs["episodes_per_second"]


def test_the_command_prints_the_fields_of_the_contract_and_draws(tmp_path):
    pytest.importorskip("torch", reason="needs the bench extra")
    flags = ["--cases", "triplet", "--implementations", "fsl-jax", "torch-eager", "--rounds", 1]
    command = ["-m", "benchmarks.step_throughput", "--json", "--seconds", 0.01, "--out", tmp_path]
    ours, theirs = json.loads(finish(start(*command, *flags)))
    assert [ours[key] for key in ("method", "way", "shot", "query")] == ["triplet", 24, 1, 3]
    assert (ours["implementation"], theirs["implementation"]) == ("fsl-jax", "torch-eager")
    assert ours["ratio_to_torch"] == ours["episodes_per_second"] / theirs["episodes_per_second"]
    assert (tmp_path / "step_throughput.png").exists()


def test_the_profile_finds_every_operation_of_the_step():
    text = finish(start("-m", "benchmarks.step_profile", "--cases", "triplet", "--seconds", 0.01))
    rows = {row[0]: row[1:] for row in re.findall(r"\| (.+)" + r" \| (.*)" * 4 + r" \|", text)}
    for name in ("convolution", "pooled_convolution", "pooling", "activation"):
        for spent, _, moving, _ in (rows[name], rows[f"{name}_gradients"]):
            assert spent and moving
    assert rows["sampling"][0] and rows["optimiser"][0] and rows["convolution"][1]


def test_pytorch_s_threads_make_the_same_update(monkeypatch):
    torch = pytest.importorskip("torch", reason="needs the bench extra")
    from benchmarks import torch_side

    case, networks, threads = Case("relation", 3, 1, 2, classes=5), [], torch.get_num_threads()
    monkeypatch.setattr(torch, "randperm", lambda count, **_: torch.arange(count))
    monkeypatch.setattr(torch, "rand", torch.zeros)  # so that every episode is the same
    for implementation in ("torch-channels-last", "torch-threads"):
        torch.manual_seed(0)
        networks.append(torch_side.Network(case))
        monkeypatch.setattr(torch_side, "make_network", lambda *_: networks[-1])
        torch_side.prepare(case, implementation, 2, "float32")()
    torch.set_num_threads(threads)
    gradients = [[each.grad.numpy() for each in network.parameters()] for network in networks]
    assert np.any(gradients[0][0])
    assert_close(*gradients, 1e-2)
