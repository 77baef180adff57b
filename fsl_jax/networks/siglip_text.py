"""The text side of SigLIP (Zhai et al., 2023)."""

import flax.linen as nn
from jax import Array

from fsl_jax.networks.transformer import TANH_GELU, Transformer


class SiglipText(Transformer):
    """From token numbers, padded to `length`, to vectors in the space of `SiglipBase`."""

    activation: str = TANH_GELU
    vocabulary: int = 32_000
    length: int = 64

    @nn.compact
    def __call__(self, numbers: Array) -> Array:
        initial = nn.initializers.normal(0.02)
        table = self.param("token_embeddings", initial, (self.vocabulary, self.channels))
        positions = self.param("position_embeddings", initial, (1, self.length, self.channels))
        tokens = table[numbers] + positions
        for number in range(self.depth):
            tokens = self._layer(tokens, number)
        return self._dense("head", self._norm("layernorm", tokens[:, -1]))
