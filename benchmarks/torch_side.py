"""The PyTorch contenders: the same networks, losses, sampling and update."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor, nn

from benchmarks.cases import CLIP, LEARNING_RATE, Case
from benchmarks.torch_maml import MAML
from benchmarks.torch_networks import Network, ResNet12

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def make_network(case: Case, implementation: str) -> nn.Module:
    if case.method == "maml":
        return MAML(case, mapped=implementation == "torch-func")
    if case.method == "resnet12":
        return ResNet12(case)
    return Network(case, factorised=implementation.startswith("factorised"))


def prepare(case: Case, implementation: str, episodes: int, precision: str) -> Callable[[], int]:
    """A function that trains, waits for the result, and says how many episodes that was."""
    torch.backends.cudnn.benchmark = True
    if DEVICE == "cuda":
        torch.set_float32_matmul_precision("high")  # TF32, which is JAX's default
    mapped = implementation == "torch-func"  # `vmap` knows no other layout than the plain one
    layout = (
        torch.contiguous_format
        if mapped or implementation == "torch-eager"
        else torch.channels_last
    )
    network = make_network(case, implementation).to(DEVICE, memory_format=layout)
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    graphs = implementation.endswith("cuda-graphs")
    compiled, mode = (
        graphs or implementation.endswith("compile"),
        "reduce-overhead" if graphs else None,
    )
    loss_of = torch.compile(network, mode=mode) if compiled else network
    threads = _threads_for(episodes) if implementation.endswith("threads") else None
    data = torch.from_numpy(case.images()).to(DEVICE)
    parameters = list(network.parameters())
    for parameter in parameters:
        parameter.grad = torch.zeros_like(parameter)  # CUDA graphs reuse their outputs
    gradients, passes = [parameter.grad for parameter in parameters], 1 if mapped else episodes

    def sample() -> Tensor:
        chosen = torch.randperm(4 * case.classes, device=DEVICE)[: case.way]
        order = torch.rand(case.way, case.per_class, device=DEVICE).argsort(1)
        images = data[chosen[:, None] // 4, order[:, : case.shot + case.query]]
        turns = (chosen % 4).view(-1, 1, 1, 1, 1)
        images = torch.where(turns % 2 == 1, images.rot90(1, (2, 3)), images)
        images = torch.where(turns >= 2, images.flip(2, 3), images)
        return (images.flatten(0, 1).permute(0, 3, 1, 2) / 255).contiguous(memory_format=layout)

    def of_episode(_: int) -> Sequence[Tensor]:
        """Batch norm is over one episode."""
        images = torch.stack([sample() for _ in range(episodes)]) if mapped else sample()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=precision == "bfloat16"):
            loss = loss_of(images)
        return torch.autograd.grad(loss / passes, parameters)

    def advance() -> int:
        updates = 1 if DEVICE == "cpu" else 20
        for _ in range(updates):
            optimiser.zero_grad(set_to_none=False)
            for found in (threads.map if threads else map)(of_episode, range(passes)):
                torch._foreach_add_(gradients, found)
            norm = nn.utils.clip_grad_norm_(parameters, CLIP)
            optimiser.step()
        norm.item()
        return updates * episodes

    return advance


def _threads_for(episodes: int) -> ThreadPoolExecutor:
    """As our step does, each episode gets cores of its own."""
    cores_each = max(1, torch.get_num_threads() // episodes)
    torch.set_num_threads(cores_each)
    return ThreadPoolExecutor(episodes, initializer=torch.set_num_threads, initargs=(cores_each,))


def device() -> tuple[str, int | None]:
    """Its name, and its peak memory if it has memory of its own."""
    if DEVICE == "cpu":
        return "cpu", None
    return torch.cuda.get_device_name(), torch.cuda.max_memory_allocated()
