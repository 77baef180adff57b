"""Backbones as Flax modules, each called as `network(images, train)`.

`images` are (batch, height, width, channels) in [0, 1]. A network gives maps or vectors, and
computes in the type of its input, float32 or bfloat16. With `train=True` it needs
`mutable=["batch_stats"]`.
"""

from fsl_jax.networks.conv4 import Conv4, PooledConv4
from fsl_jax.networks.conv7 import Conv7
from fsl_jax.networks.directions import Directions
from fsl_jax.networks.relation_module import RelationModule
from fsl_jax.networks.resnet7 import ResNet7
from fsl_jax.networks.resnet12 import PooledResNet12, ResNet12
from fsl_jax.networks.resnet18 import ResNet18
from fsl_jax.networks.small_siamese import SmallSiamese
from fsl_jax.networks.vit import DinoV2Base, DinoV2Small, SiglipBase, VisionTransformer

__all__ = [
    "Conv4",
    "Conv7",
    "DinoV2Base",
    "DinoV2Small",
    "Directions",
    "PooledConv4",
    "PooledResNet12",
    "RelationModule",
    "ResNet7",
    "ResNet12",
    "ResNet18",
    "SiglipBase",
    "SmallSiamese",
]

BACKBONES: dict[str, type] = {
    "conv4": Conv4,
    "conv4-pooled": PooledConv4,
    "conv7": Conv7,
    "resnet7": ResNet7,
    "resnet12": ResNet12,
    "resnet12-pooled": PooledResNet12,
    "small-siamese": SmallSiamese,
    "directions": Directions,
    "resnet18": ResNet18,
    "dinov2-small": DinoV2Small,
    "dinov2-base": DinoV2Base,
    "siglip-base": SiglipBase,
}
# All that a model file can name. The last is built from a config, so `--backbone` does not list it.
NETWORKS = BACKBONES | {"vision-transformer": VisionTransformer}
