"""The peers' networks and losses. Each takes an episode's images, class after class, as a batch."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.cases import EMBEDDING, FILTERS, STAGES, Case


def block(inputs: int, padding: int, pool: bool) -> nn.Sequential:
    layers = [nn.Conv2d(inputs, FILTERS, 3, padding=padding, bias=False), nn.BatchNorm2d(FILTERS)]
    # ReLU and max-pooling commute, and pooling first is a quarter of the work.
    return nn.Sequential(*layers, *[nn.MaxPool2d(2)] * pool, nn.ReLU(inplace=True))


class Network(nn.Module):
    """Conv-4, with the loss of a Relation, Siamese or Triplet network."""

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


class Stage(nn.Module):
    def __init__(self, inputs: int, filters: int) -> None:
        super().__init__()

        def normed(inputs: int, side: int) -> nn.Sequential:
            convolution = nn.Conv2d(inputs, filters, side, padding=side // 2, bias=False)
            return nn.Sequential(convolution, nn.BatchNorm2d(filters))

        self.shortcut = normed(inputs, 1)
        self.layers = nn.ModuleList(normed(count, 3) for count in (inputs, filters, filters))

    def forward(self, maps: Tensor) -> Tensor:
        shortcut = self.shortcut(maps)
        for layer in self.layers[:2]:
            maps = functional.leaky_relu_(layer(maps), 0.1)
        return functional.leaky_relu(
            functional.max_pool2d(self.layers[2](maps).add_(shortcut), 2), 0.1
        )


class ResNet12(nn.Module):
    """With the loss of a Prototypical Network."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self.case, widths = case, itertools.pairwise((case.channels, *STAGES))
        self.encoder = nn.Sequential(*itertools.starmap(Stage, widths))
        self.projection = nn.Linear(STAGES[-1] * (case.size // 16) ** 2, EMBEDDING, bias=False)

    def forward(self, images: Tensor) -> Tensor:
        vectors = self.projection(self.encoder(images).permute(0, 2, 3, 1).flatten(1)).float()
        vectors, shot = vectors.unflatten(0, (self.case.way, -1)), self.case.shot
        means, query = vectors[:, :shot].mean(1), vectors[:, shot:].flatten(0, 1)
        labels = torch.arange(len(query), device=images.device) // self.case.query
        return functional.cross_entropy(-0.1 * (query[:, None] - means).square().sum(2), labels)
