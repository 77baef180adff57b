"""The peers of `benchmarks.inference`: backbones in two runtimes, and heads in a loop."""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from benchmarks import torch_backbones
from benchmarks.cases import stored_episodes
from benchmarks.torch_side import DEVICE, device
from fsl_jax.system.processor import cores

__all__ = ["HEADS", "device", "prepare_features", "prepare_head"]

BATCH = 4

Network = Callable[[np.ndarray], np.ndarray]


def make_network(weights: str, runtime: str, threads: int) -> Network:
    network = torch_backbones.load(weights, DEVICE if runtime == "torch" else "cpu")
    if runtime == "torch":
        torch.set_num_threads(threads)
        run = torch.inference_mode()(network)
        return lambda images: run(torch.from_numpy(images).to(DEVICE)).cpu().numpy()
    import onnxruntime

    with warnings.catch_warnings(action="ignore"):  # about tracing, which suits fixed shapes
        example = torch.zeros((BATCH, 224, 224, 3), dtype=torch.uint8)
        torch.onnx.export(network, (example,), f"{weights}.onnx", dynamo=False, input_names=["x"])
    path = f"{weights}.onnx"
    if "int8" in runtime:
        from onnxruntime.quantization import QuantType, quant_pre_process, quantize_dynamic

        quant_pre_process(path, folded := f"{weights}.folded.onnx", skip_symbolic_shape=True)
        path, kind = f"{weights}.int8.onnx", QuantType.QInt8
        quantize_dynamic(folded, path, ["MatMul"], per_channel=True, weight_type=kind)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    return lambda images: session.run(None, {"x": images})[0]


def prepare_features(weights: str, paths: list[str], implementation: str) -> Callable[[], int]:
    """Cores share each batch while threads decode ahead, or with `-per-core` each takes its own."""
    runtime, per_core, _ = implementation.partition("-per-core")
    network = make_network(weights, runtime, 1 if per_core else cores())
    threads = ThreadPoolExecutor(cores())
    batches = [paths[start : start + BATCH] for start in range(0, len(paths), BATCH)]

    def decode(batch: list[str]) -> np.ndarray:
        return np.stack([torch_backbones.decode(path) for path in batch])

    if per_core:
        return lambda: sum(threads.map(lambda batch: len(network(decode(batch))), batches))
    return lambda: sum(len(network(images)) for images in threads.map(decode, batches))


def mean(support: Tensor, query: Tensor) -> Tensor:
    """Each head takes unit vectors: the support as (way, shot, size), and then the queries."""
    return query @ functional.normalize(support.mean(1)).T


def ridge(support: Tensor, query: Tensor) -> Tensor:
    way, shot = support.shape[:2]
    centre = support.mean((0, 1))
    inputs = support.flatten(0, 1) - centre
    targets = torch.eye(way, device=query.device).repeat_interleave(shot, 0) - 1 / way
    gram = inputs @ inputs.T
    gram.diagonal().add_(0.3 * gram.trace() / len(gram))
    return (query - centre) @ (inputs.T @ torch.linalg.solve(gram, targets)) + 1 / way


def tim(support: Tensor, query: Tensor) -> Tensor:
    way, shot = support.shape[:2]
    vectors = torch.cat([support.flatten(0, 1), query])
    vectors = functional.normalize(vectors - vectors.mean(0))
    labels = torch.arange(way, device=query.device).repeat_interleave(shot)
    means = vectors[: len(labels)].unflatten(0, (way, shot)).mean(1).requires_grad_()
    optimiser = torch.optim.Adam([means], 1e-3, fused=True)

    def logits() -> Tensor:
        return 15 * (vectors @ means.T - means.square().sum(1) / 2)

    for _ in range(100):
        known, asked = logits().tensor_split([len(labels)])
        chances = asked.softmax(1)
        doubt, balance = (
            torch.special.entr(chances).sum(1).mean(),
            torch.special.entr(chances.mean(0)).sum(),
        )
        optimiser.zero_grad()
        (0.1 * functional.cross_entropy(known, labels) + 0.1 * doubt - balance).backward()
        optimiser.step()
    return logits()[len(labels) :].detach()


HEADS = {"mean": mean, "ridge": ridge, "tim": tim}


def prepare_head(name: str, episodes: int) -> Callable[[], int]:
    stored, places, shot = stored_episodes(episodes)
    features, rows = torch.from_numpy(stored).to(DEVICE), torch.from_numpy(places).to(DEVICE)

    def advance() -> int:
        units, answers = functional.normalize(features), []
        for episode in rows:
            scores = HEADS[name](units[episode[:, :shot]], units[episode[:, shot:].flatten()])
            answers.append(scores.argmax(1))
        return len(torch.stack(answers).cpu())

    return advance
