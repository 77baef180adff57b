"""Features for other tools."""

import numpy as np

from fsl_jax.data.images.opening import Images
from fsl_jax.data.images.reader import Progress, Reader, unwatched
from fsl_jax.data.sources.folders import listed
from fsl_jax.jobs.model_choice import embedder_for
from fsl_jax.models.encoder import Encoder
from fsl_jax.system.files import PathLike


class FeaturesAndPaths(tuple[np.ndarray, list[str]]):
    """The features and the paths. Give its `model` to the next call, to get rows that compare."""

    model: Encoder


def embed_images(
    images: Images,
    model: Encoder | PathLike = "auto",
    *,
    skip_unreadable: bool = False,
    cache: bool = True,
    progress: Progress = unwatched,
) -> FeaturesAndPaths:
    """Images' `features` as (images, length), their `paths`, and the `model` that was used.

    Args:
        images: Images, or folders or zips of them.
        model: An encoder or its name. `auto` and the scale of 16-bit images are chosen from the
            images, so for a second batch, give the first result's `model`.
        skip_unreadable: Skip and count the files that cannot be read.
        cache: Keep the features of files on disk, and use those that are there.
        progress: Called with the number of images that are done.
    """
    reader = Reader(skip_unreadable, progress)
    sources = list(listed(images, reader))
    embedder = embedder_for(model, sources, cache)
    found = embedder.through(reader).whole(sources)
    result = FeaturesAndPaths((found.features.vector.reshape(len(found), -1), found.paths.tolist()))
    result.model = embedder.model
    return result
