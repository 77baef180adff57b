"""A researcher's own classes, which no table of the package names."""

import flax.linen as nn
import optax
from flax import nnx

from fsl_jax.methods import Prototypical
from fsl_jax.settings import setting


class NnxEncoder(nnx.Module):
    def __init__(self, rngs, size=16):
        self.first, self.norm = nnx.Linear(22 * 22, size, rngs=rngs), nnx.BatchNorm(size, rngs=rngs)
        self.dropout, self.last = nnx.Dropout(0.2, rngs=rngs), nnx.Linear(size, size, rngs=rngs)

    def __call__(self, images):
        return self.last(self.dropout(self.norm(self.first(images.reshape(len(images), -1)))))


class LinenEncoder(nn.Module):
    sizes: tuple[int, ...] = (16, 16)
    slopes: tuple[float, ...] = (0.1,)

    @nn.compact
    def __call__(self, images, train):
        hidden = nn.BatchNorm(not train)(nn.Dense(self.sizes[0])(images.reshape(len(images), -1)))
        hidden = nn.Dropout(0.2, deterministic=not train)(nn.leaky_relu(hidden, self.slopes[0]))
        return nn.Dense(self.sizes[1])(hidden)


class WithClasses(Prototypical):
    weight: float = setting(1.0, "of the loss over all classes", least=0)

    def setup(self):
        self.classify = nn.Dense(20)

    def objective(self, episode):
        loss, metrics = super().objective(episode)
        logits, classes = self.classify(episode.as_batch()[0]), self.dataset_classes(episode)
        extra = optax.softmax_cross_entropy_with_integer_labels(logits, classes).mean()
        return loss + self.weight * extra, metrics | {"last_class": classes.max() * 1.0}
