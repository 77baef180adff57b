"""Second-order MAML in PyTorch: by a loop over episodes, and mapped over them by `torch.func`."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.cases import INNER_RATE, INNER_STEPS, MAML_FILTERS, Case

Weights = Sequence[Tensor]  # each block's kernel, scale and bias


class MAML(nn.Module):
    """If `mapped`, it takes a stack of episodes, and gives their mean loss."""

    def __init__(self, case: Case, mapped: bool = False) -> None:
        super().__init__()
        self.case, self.mapped, self.weights = case, mapped, nn.ParameterList()
        for inputs in (case.channels, *[MAML_FILTERS] * 3):
            kernel = torch.randn(MAML_FILTERS, inputs, 3, 3) / (9 * inputs) ** 0.5
            self.weights.extend([kernel, torch.ones(MAML_FILTERS), torch.zeros(MAML_FILTERS)])

    def forward(self, images: Tensor) -> Tensor:
        return torch.vmap(self.loss)(images).mean() if self.mapped else self.loss(images)

    def loss(self, images: Tensor) -> Tensor:
        way, shot = self.case.way, self.case.shot
        by_class = images.permute(0, 2, 3, 1).unflatten(0, (way, -1))
        support, query = (
            part.flatten(0, 1).permute(0, 3, 1, 2)
            for part in (by_class[:, :shot], by_class[:, shot:])
        )

        def loss_of(vectors: Tensor, layer: Tensor) -> Tensor:
            labels = torch.arange(len(vectors), device=images.device) // (len(vectors) // way)
            return functional.cross_entropy(vectors @ layer[:-1] + layer[-1], labels)

        vectors = embed(list(self.weights), support)
        zeros = torch.zeros(vectors.shape[1] + 1, way, device=images.device)
        start = zeros if self.mapped else zeros.requires_grad_()
        layer = self.descended([start], lambda w: loss_of(vectors, w[0]))[0]
        # Views, or autograd would reach the weights through `layer` in the next step too.
        weights = [*(w.view_as(w) for w in self.weights), layer]
        for _ in range(INNER_STEPS - 1):
            weights = self.descended(weights, lambda w: loss_of(embed(w[:-1], support), w[-1]))
        return loss_of(embed(weights[:-1], query), weights[-1])

    def descended(self, weights: Weights, loss: Callable[[Weights], Tensor]) -> list[Tensor]:
        if self.mapped:
            slopes = torch.func.grad(loss)(weights)
        else:
            slopes = torch.autograd.grad(loss(weights), weights, create_graph=True)
        return [w - INNER_RATE * slope for w, slope in zip(weights, slopes, strict=True)]


def embed(weights: Weights, maps: Tensor) -> Tensor:
    for first in range(0, len(weights), 3):
        kernel, scale, bias = weights[first : first + 3]
        maps = functional.conv2d(maps, kernel, padding=1)
        maps = functional.batch_norm(maps, None, None, scale, bias, training=True)
        maps = functional.max_pool2d(maps, 2).relu()
    return maps.permute(0, 2, 3, 1).flatten(1).float()
