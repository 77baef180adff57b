"""Backbones pretrained on photos, as encoders that need no training, and the built-in ones."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np

from fsl_jax.batches import batch_factor
from fsl_jax.calibration import Calibration
from fsl_jax.data.images.preprocessing import Preprocessing
from fsl_jax.features import Features
from fsl_jax.heads import Auto
from fsl_jax.methods.base import Variables
from fsl_jax.methods.description import describe_network
from fsl_jax.models.encoder import Encoder
from fsl_jax.models.hub import IMAGE_SIDE, Repository
from fsl_jax.models.int8 import Int8Network
from fsl_jax.naming import PUBLISHED
from fsl_jax.networks import BACKBONES
from fsl_jax.networks.summaries import Layered

FAST = "fast"  # in a backbone's origin. If it is True, the backbone runs in int8 on a CPU.
MOST_COPIES = 8  # of the weights, one for each device that embeds
PHOTO = Preprocessing(size=224, colour="rgb")


class Pretrained(NamedTuple):
    """A built-in backbone.

    Attributes:
        megabytes: Of its download.
        digest: How the SHA-256 of its weights starts.
        prefix: How its tensors' names start, in a file that has a text side too.
        fast_size: The side of its pictures with `fast`.
        member_size: The side of its pictures in an ensemble. 176 keeps the default within 1.5 times
            the wait of `dinov2-small`.
    """

    repository: Repository
    megabytes: int
    digest: str
    calibration: Calibration
    prefix: str = ""
    head: Auto = Auto()
    fast_size: int = PHOTO.size
    member_size: int = PHOTO.size


# `python -m experiments.backbone_pairs` fits the calibrations, on CIFAR-FS validation classes,
# and `python -m experiments.photos` chooses the head's settings.
PRETRAINED = {
    "resnet18": Pretrained(
        Repository("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf"),
        megabytes=47,
        digest="3fe86d430a9a7db2",
        calibration=Calibration(1.067, -11.243, 0.490),
    ),
    "dinov2-small": Pretrained(
        Repository("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
        megabytes=88,
        digest="eaaaeadb8177f407",
        calibration=Calibration(1.060, -3.289, 0.505),
        head=Auto(inner_share=0.2, temperature=11.0),
        fast_size=154,
    ),
    "dinov2-base": Pretrained(
        Repository("facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415"),
        megabytes=346,
        digest="038b85b3b55dafb9",
        calibration=Calibration(1.407, -3.123, 0.452),
    ),
    "siglip-base": Pretrained(
        Repository("google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"),
        megabytes=372,
        digest="5c8d25c04039643c",
        calibration=Calibration(1.280, -15.415, 0.494),
        prefix=IMAGE_SIDE,
        head=Auto(inner_share=0.5),
        member_size=176,
    ),
}


@dataclass(frozen=True, eq=False)
class Backbone(Encoder):
    """An encoder that others pretrained on photos, as it was published. It has no `method`.

    Its vector has unit length, and its own `score` is 16 times the cosine to each class's mean.
    """

    network: Layered = field()  # with no default, which it would inherit
    variables: Variables = field(repr=False)
    preprocessing: Preprocessing
    calibration: Calibration = field(default_factory=Calibration)
    seen_classes: tuple[str, ...] = field(default=(), repr=False)
    origin: Mapping[str, Any] = field(default_factory=dict, repr=False)
    default_head: str = "auto"

    def __post_init__(self) -> None:
        object.__setattr__(self, "variables", jax.device_put(self.variables))

    @property
    def description(self) -> dict[str, Any]:
        revision = self.origin.get("revision")  # it tells two models of one architecture apart
        is_built_in = revision in [
            None,
            *(each.repository.revision for each in PRETRAINED.values()),
        ]
        settings = {} if is_built_in else {"revision": revision}
        return {"name": PUBLISHED, "settings": settings, "encoder": describe_network(self.network)}

    @property
    def devices(self) -> list[Any]:
        return jax.local_devices()[:MOST_COPIES]

    def batch_for(self, count: int) -> int:
        best = self.network.BEST_BATCH  # padding would multiply the wait for a few photos
        return 1 if count <= best // 2 else best * batch_factor()

    @property
    def arithmetic(self) -> str:
        """`int8` for a fast model on a CPU, and otherwise the kind of device, such as `gpu`."""
        usual = super().arithmetic
        return "int8" if self.origin.get(FAST) is True and usual == "cpu" else usual

    def _computed(self, images: np.ndarray, names: Collection[str], batch: int | None) -> Features:
        if self.arithmetic != "int8" or isinstance(images, jax.core.Tracer):
            return super()._computed(images, names, batch)
        return self._in_int8.features(images, names)

    @cached_property
    def _in_int8(self) -> Int8Network:
        return Int8Network(self)


def record_of(encoder: Encoder) -> Pretrained | None:
    """By its network, whatever its weights have become."""
    kind = type(encoder.network)
    return next((record for name, record in PRETRAINED.items() if kind is BACKBONES[name]), None)


def encoder_name(encoder: Encoder) -> str:
    """As results show it. A transformer that was built from a config goes by its source."""
    name = encoder.description["encoder"]["name"]
    return name if name in BACKBONES else encoder.origin.get("pretrained", name)


@lru_cache(maxsize=8)  # tracing the network is the slow part of opening its file
def published_shapes(network: Layered, preprocessing: Preprocessing) -> Variables:
    image = jax.ShapeDtypeStruct((1, *preprocessing.shape), np.float32)
    return under_encoder(jax.eval_shape(network.init, jax.random.key(0), image))


def under_encoder(weights: Mapping[str, Any]) -> Variables:
    """As a method holds them, so that training can start from either."""
    return {"batch_stats": {}} | {kind: {"encoder": tree} for kind, tree in weights.items()}
