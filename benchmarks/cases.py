"""What is timed."""

import itertools
from dataclasses import dataclass

import numpy as np

FILTERS, EMBEDDING = 64, 128
LEARNING_RATE, CLIP = 1e-3, 0.5
STAGES = (64, 160, 320, 640)  # of ResNet-12
MAML_FILTERS, INNER_STEPS, INNER_RATE = 32, 5, 0.2


@dataclass(frozen=True)
class Case:
    method: str
    way: int
    shot: int
    query: int
    size: int = 28
    channels: int = 1
    classes: int = 1028

    @property
    def per_class(self) -> int:
        return max(20, self.shot + self.query)

    def images(self) -> np.ndarray:
        """Noise, as (classes, images, size, size, channels): a step's time ignores the content."""
        shape = (self.classes, self.per_class, self.size, self.size, self.channels)
        return np.random.default_rng(0).integers(0, 256, shape, np.uint8)

    def operations(self) -> float:
        """FLOPs of an episode's direct, factorised convolutions and their gradients."""
        if self.method == "resnet12":
            return 3 * self.way * (self.shot + self.query) * self._resnet12_pass()
        if self.method == "maml":
            # An inner step is three passes, and its gradient six more. The first has no way back.
            passes = self.shot * (3 + 9 * (INNER_STEPS - 1)) + 3 * self.query
            inputs = (self.channels, *[MAML_FILTERS] * 3)
            one = sum(18 * (self.size >> n) ** 2 * c * MAML_FILTERS for n, c in enumerate(inputs))
            return self.way * passes * one
        first = self.size - 2
        second = first // 2 - 2
        maps, full = second // 2, 2 * 9 * FILTERS * FILTERS
        images, queries = self.way * (self.shot + self.query), self.way * self.query
        forward = images * full * (second**2 + 2 * maps**2)
        if self.method == "relation":
            loss = 0 if maps < 10 else 2
            forward += full * (self.way + queries) * (maps - loss) ** 2
            forward += full * self.way * queries * ((maps - loss) // 2 - loss) ** 2
        # Pixels need no gradient, so the first layer costs two passes and the others three.
        return 3 * forward + 2 * images * first**2 * 2 * 9 * self.channels * FILTERS

    def _resnet12_pass(self) -> float:
        stages = enumerate(itertools.pairwise((self.channels, *STAGES)))
        return sum(2 * (self.size >> n) ** 2 * b * (10 * a + 18 * b) for n, (a, b) in stages)


def stored_episodes(count: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Features of 20 classes of 600, the rows of 5-way episodes with 15 queries, and the shot."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(20, 1, 384)) + 3 * rng.normal(size=(20, 600, 384))
    classes = rng.random((count, 20)).argsort()[:, :5, None]
    within = (rng.integers(600, size=(count, 5, 1)) + 29 * np.arange(20)) % 600
    return features.reshape(-1, 384).astype(np.float32), 600 * classes + within, 5


CASES = {
    "relation-5w5s": Case("relation", 5, 5, 15),
    "relation-20w1s": Case("relation", 20, 1, 10),
    "relation-84px": Case("relation", 5, 1, 15, size=84, channels=3, classes=64),
    "siamese": Case("siamese", 24, 1, 3),
    "triplet": Case("triplet", 24, 1, 3),
    "resnet12-32px": Case("resnet12", 5, 5, 5, size=32, channels=3, classes=64),
    "resnet12-84px": Case("resnet12", 5, 1, 3, size=84, channels=3, classes=64),
    "maml": Case("maml", 5, 5, 15, size=32, channels=3, classes=64),
}
