"""What is timed."""

from dataclasses import dataclass

import numpy as np

FILTERS, EMBEDDING = 64, 128
LEARNING_RATE, CLIP = 1e-3, 0.5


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


CASES = {
    "relation-5w5s": Case("relation", 5, 5, 15),
    "relation-20w1s": Case("relation", 20, 1, 10),
    "relation-84px": Case("relation", 5, 1, 15, size=84, channels=3, classes=64),
    "siamese": Case("siamese", 24, 1, 3),
    "triplet": Case("triplet", 24, 1, 3),
}
