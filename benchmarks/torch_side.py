"""The PyTorch contenders: the same networks, losses, sampling and update."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.cases import CLIP, EMBEDDING, FILTERS, LEARNING_RATE, Case

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def block(inputs: int, padding: int, pool: bool) -> nn.Sequential:
    layers = [nn.Conv2d(inputs, FILTERS, 3, padding=padding, bias=False), nn.BatchNorm2d(FILTERS)]
    # ReLU and max-pooling commute, and pooling first is a quarter of the work.
    return nn.Sequential(*layers, *[nn.MaxPool2d(2)] * pool, nn.ReLU(inplace=True))


class Network(nn.Module):
    """From (way, shot + query, channels, size, size) images, flattened to a batch, to the loss."""

    def __init__(self, case: Case, factorised: bool = False) -> None:
        super().__init__()
        self.case, self.factorised = case, factorised
        self.encoder = nn.Sequential(
            block(case.channels, 0, True),
            block(FILTERS, 0, True),
            block(FILTERS, 1, False),
            block(FILTERS, 1, False),
        )
        side = ((case.size - 2) // 2 - 2) // 2
        if case.method == "relation":
            padding = int(side < 10)
            self.head = nn.Sequential(
                block(2 * FILTERS, padding, True), block(FILTERS, padding, True)
            )
            side = ((side + 2 * padding - 2) // 2 + 2 * padding - 2) // 2
            self.dense = nn.Sequential(nn.Linear(FILTERS * side**2, 8), nn.ReLU(), nn.Linear(8, 1))
        else:
            self.projection = nn.Linear(FILTERS * side**2, EMBEDDING, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.encoder(images)
        if self.case.method == "relation":
            return self.relation(maps)
        vectors = self.projection(maps.permute(0, 2, 3, 1).flatten(1)).float()
        labels = torch.arange(len(images), device=images.device) // (len(images) // self.case.way)
        different = labels[:, None] != labels[None]
        same = ~different & ~torch.eye(len(labels), dtype=torch.bool, device=images.device)
        loss = self.siamese if self.case.method == "siamese" else self.triplet
        return loss(vectors, same, different)

    def relation(self, maps: Tensor) -> Tensor:
        way, shot = self.case.way, self.case.shot
        maps = maps.permute(0, 2, 3, 1).unflatten(0, (way, -1))
        support, query = maps[:, :shot].mean(1), maps[:, shot:].flatten(0, 1)
        if self.factorised:
            convolution = self.head[0][0]
            a, b = (
                functional.conv2d(part.permute(0, 3, 1, 2), weight, padding=convolution.padding)
                for part, weight in zip(
                    (support, query), convolution.weight.chunk(2, 1), strict=True
                )
            )
            sums = a.permute(0, 2, 3, 1)[None] + b.permute(0, 2, 3, 1)[:, None]
            features = self.head[1](self.head[0][1:](sums.flatten(0, 1).permute(0, 3, 1, 2)))
        else:
            pairs = torch.cat(torch.broadcast_tensors(support[None], query[:, None]), dim=-1)
            features = self.head(pairs.flatten(0, 1).permute(0, 3, 1, 2))
        scores = self.dense(features.permute(0, 2, 3, 1).flatten(1)).float().sigmoid().view(-1, way)
        targets = torch.eye(way, device=maps.device).repeat_interleave(self.case.query, dim=0)
        return functional.mse_loss(scores, targets)

    def siamese(self, vectors: Tensor, same: Tensor, different: Tensor) -> Tensor:
        partners, distances = self.case.shot + self.case.query - 1, torch.cdist(vectors, vectors)
        nearest = distances.masked_fill(~different, torch.inf).topk(partners, largest=False).values
        total = (distances.square() * same).sum() + functional.relu(2 - nearest).square().sum()
        return total / (4 * nearest.numel())

    def triplet(self, vectors: Tensor, same: Tensor, different: Tensor) -> Tensor:
        vectors = functional.normalize(vectors)
        distances = torch.cdist(vectors, vectors)
        excess = functional.relu(distances[:, :, None] - distances[:, None] + 0.2)
        excess = excess * (same[:, :, None] & different[:, None])
        return excess.sum() / (excess > 0).sum().clamp(min=1)


def prepare(case: Case, implementation: str, episodes: int, precision: str) -> Callable[[], int]:
    """A function that trains, waits for the result, and says how many episodes that was."""
    torch.backends.cudnn.benchmark = True
    if DEVICE == "cuda":
        torch.set_float32_matmul_precision("high")  # TF32, which is JAX's default
    layout = torch.contiguous_format if implementation == "torch-eager" else torch.channels_last
    network = Network(case, implementation == "factorised-torch").to(DEVICE, memory_format=layout)
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    mode = "reduce-overhead" if implementation == "torch-cuda-graphs" else None
    compiled = implementation in ("torch-compile", "torch-cuda-graphs")
    loss_of = torch.compile(network, mode=mode) if compiled else network
    data = torch.from_numpy(case.images()).to(DEVICE)
    gradients = [torch.zeros_like(parameter) for parameter in network.parameters()]
    for parameter, gradient in zip(network.parameters(), gradients, strict=True):
        parameter.grad = gradient  # CUDA graphs reuse their outputs, so gradients add up here

    def sample() -> Tensor:
        chosen = torch.randperm(4 * case.classes, device=DEVICE)[: case.way]
        order = torch.rand(case.way, case.per_class, device=DEVICE).argsort(1)
        images = data[chosen[:, None] // 4, order[:, : case.shot + case.query]]
        turns = (chosen % 4).view(-1, 1, 1, 1, 1)
        images = torch.where(turns % 2 == 1, images.rot90(1, (2, 3)), images)
        images = torch.where(turns >= 2, images.flip(2, 3), images)
        return (images.flatten(0, 1).permute(0, 3, 1, 2) / 255).contiguous(memory_format=layout)

    def advance() -> int:
        updates = 1 if DEVICE == "cpu" else 20
        for _ in range(updates):
            optimiser.zero_grad(set_to_none=False)
            for _ in range(episodes):  # one at a time, since batch norm is over an episode
                with torch.autocast(DEVICE, torch.bfloat16, enabled=precision == "bfloat16"):
                    loss = loss_of(sample())
                (loss / episodes).backward()
            nn.utils.clip_grad_norm_(network.parameters(), CLIP)
            optimiser.step()
        loss.item()
        return updates * episodes

    return advance


def device() -> tuple[str, int | None]:
    """Its name, and its peak memory if it has memory of its own."""
    if DEVICE == "cpu":
        return "cpu", None
    return torch.cuda.get_device_name(), torch.cuda.max_memory_allocated()
