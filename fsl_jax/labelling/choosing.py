"""`auto`: the model that suits some images."""

from collections.abc import Sequence

from fsl_jax.data.folders import listed
from fsl_jax.data.images import Images, ImageSource, readable
from fsl_jax.data.kinds import are_drawings
from fsl_jax.files import PathLike
from fsl_jax.models.file import load_model
from fsl_jax.models.model import Model
from fsl_jax.models.names import BACKBONE as READS_NAMES

AUTO, FOR_DRAWINGS, FOR_PHOTOS = "auto", "omniglot", "dinov2-small"
LOOKED_AT = 16


def choose_model(images: Images, *, use_names: bool = False) -> str:
    """The name of the model for these images, folders or zips: that of `--model auto`.

    It is `omniglot` for drawings and handwriting, on paper too, and `dinov2-small` for photos.
    With `use_names` it is `siglip-base`, which alone reads text.
    """
    if use_names:
        return READS_NAMES
    sources = list(listed(images))
    sample = list(readable(sources[:: max(1, len(sources) // LOOKED_AT)][:LOOKED_AT]))
    return FOR_DRAWINGS if not sample or are_drawings(sample) else FOR_PHOTOS


def as_model(
    model: Model | PathLike, images: Sequence[ImageSource], use_names: bool = False
) -> Model:
    if isinstance(model, Model):
        return model
    return load_model(choose_model(images, use_names=use_names) if model == AUTO else model)
