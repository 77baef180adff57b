"""Recognising an image again: by equal pixels, or as a near copy in another format or size.

Only equal pixels make one image. A near copy cannot be told from another shot by a fixed camera, so
it always stays and counts.
"""

import hashlib
from functools import cache
from typing import Any

import numpy as np
from PIL import Image

from fsl_jax.data.images.preprocessing import bilinear_matrix

SKETCH_SHAPE, CHECKSUMS, PRIME = (24, 24, 3), 4, 32749
FILTER = Image.Resampling.BILINEAR
NO_DIGEST = 0  # of a blank, which is a copy of nothing
# Of the sketches' own contrast. Photos saved again lie under it, unless they are tiny. The
# closest distinct photos of the measured sets differ by twice as much.
LARGEST_DIFFERENCE = 0.07
# Of the usual difference within the set, which is small for aligned shots of one kind of part.
LARGEST_SHARE = 0.25
# Saving again changes a picture all over. A difference in one spot, such as a scratch, is real.
ROUNDING, SPOT_FACTOR = 1.5, 2.5
CANDIDATES = 6  # for each sketch, so that the work is linear
MOST_COPIES = 2  # more images that look alike are shots of a fixed scene, as the queries will be
ROWS_AT_ONCE = 512


def sketches_of(pixels: Any) -> Any:
    """A tiny colour picture of each prepared image. It takes NumPy arrays, and traced ones."""
    if isinstance(pixels, np.ndarray):  # NumPy's products would leave threads spinning beside JAX's
        images = (Image.fromarray(each if each.shape[2] == 3 else each[:, :, 0]) for each in pixels)
        return np.array([each.resize(SKETCH_SHAPE[:2], FILTER).convert("RGB") for each in images])
    xp, planes = pixels.__array_namespace__(), pixels.astype(np.float32).transpose(0, 3, 1, 2)
    rows, columns = map(bilinear_matrix, pixels.shape[1:3], SKETCH_SHAPE[:2])
    small = ((planes @ columns).swapaxes(2, 3) @ rows).transpose(0, 3, 2, 1)
    return xp.broadcast_to(xp.floor(small + 0.5), (len(pixels), *SKETCH_SHAPE))


def checksums_of(pixels: Any) -> Any:
    """(images, 4) integers that recognise prepared images. An ONNX graph can compute them.

    Each is a sum of the pixels under fixed random weights, which stays within 32 bits.
    """
    xp, rows = pixels.__array_namespace__(), pixels.reshape(*pixels.shape[:2], -1).astype(np.int32)
    by_row = (rows @ _weights(rows.shape[2])) % PRIME
    return xp.sum((by_row * _weights(rows.shape[1])[None]) % PRIME, axis=1, dtype=np.int32)


def digest(pixels: np.ndarray) -> int:
    """It recognises a prepared image, and shows nothing of it."""
    return int.from_bytes(hashlib.sha256(pixels.tobytes()).digest()[:7])


def alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(pairs, 2): indices of sketches in `first` and in `second` that look like one picture."""
    from scipy.spatial import KDTree  # slow to import

    pairs = [np.empty((0, 2), int)]
    if not len(second):
        return pairs[0]
    sample = second[:: max(1, len(second) // ROWS_AT_ONCE)].astype(np.float32)
    usual = max(1, 2 * sample.var(axis=0).sum()) if len(second) > 2 else np.inf
    tree = KDTree(_coarse(second))
    for start in range(0, len(first), ROWS_AT_ONCE):
        rows = first[start : start + ROWS_AT_ONCE]
        allowed = np.minimum(LARGEST_DIFFERENCE**2 * _contrasts(rows), LARGEST_SHARE**2 * usual)
        reach = float(allowed.max()) ** 0.5 + 1e-3
        gaps, others = tree.query(_coarse(rows), CANDIDATES, distance_upper_bound=reach)
        row, rank = np.nonzero((gaps**2 <= allowed[:, None]) & (allowed[:, None] > 0))
        other = others[row, rank]
        same = _one_picture(rows[row], second[other], allowed[row])
        pairs.append(np.stack([row + start, other], axis=1)[same])
    return np.concatenate(pairs)


def first_copies(sketches: np.ndarray, digests: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """For each image, the index of the first that it is a copy or a near copy of.

    Images that share a digest, or one of the `keys`, are known to be. `NO_DIGEST` says nothing.
    """
    from scipy.sparse import coo_array, csgraph  # slow to import

    count, links = len(sketches), []
    for key in (digests, *keys):
        _, earliest, places = np.unique(key, return_index=True, return_inverse=True)
        links.append(np.stack([np.arange(count), earliest[places]], axis=1)[key != NO_DIGEST])
    once = np.argsort(digests, kind="stable")  # so that the order of the listing changes nothing
    once = once[(np.diff(digests[once], prepend=NO_DIGEST) != 0) | (digests[once] == NO_DIGEST)]
    one, other = np.concatenate([*links, once[alike(sketches[once], sketches[once])]]).T
    graph = coo_array((np.ones(len(one)), (one, other)), (count, count))
    pictures = csgraph.connected_components(graph, directed=False)[1]
    return np.unique(pictures, return_index=True)[1][pictures]


def held_out_together(pictures: np.ndarray) -> np.ndarray:
    """Groups of images that must not judge one another, each numbered by its first.

    `pictures` has one number for near copies.

    >>> held_out_together(np.array([7, 5, 7, 2, 2, 2, 2])).tolist()
    [0, 1, 0, 3, 4, 5, 6]
    """
    _, firsts, places, sizes = np.unique(pictures, True, True, True)
    return np.where(sizes[places] <= MOST_COPIES, firsts[places], np.arange(len(pictures)))


@cache
def _weights(count: int) -> np.ndarray:
    """From 1 to 1,024. A hash, unlike a random generator, is the same in every library version."""
    content = hashlib.shake_128(str(count).encode()).digest(2 * count * CHECKSUMS)
    return 1 + np.frombuffer(content, "<u2").astype(np.int32).reshape(count, CHECKSUMS) % 1024


def _coarse(sketches: np.ndarray) -> np.ndarray:
    """16 numbers, scaled so that their distance is never more than that of the sketches."""
    side = SKETCH_SHAPE[0] // 4
    sums = sketches.reshape(-1, 4, side, 4, side * 3).sum(axis=(2, 4), dtype=np.uint16)
    return sums.reshape(-1, 16) / (3 * side**2) ** 0.5


def _contrasts(sketches: np.ndarray) -> np.ndarray:
    return (
        sketches.astype(np.float32).var(axis=(1, 2)).sum(axis=1) * SKETCH_SHAPE[0] * SKETCH_SHAPE[1]
    )


def _one_picture(first: np.ndarray, second: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    differences = first.astype(np.float32) - second
    allowed = np.minimum(allowed, LARGEST_DIFFERENCE**2 * _contrasts(second))
    near = np.sum(differences**2, axis=(1, 2, 3)) <= allowed
    spots = np.abs(differences).mean(axis=3).reshape(len(first), SKETCH_SHAPE[0] * SKETCH_SHAPE[1])
    spots.sort(axis=1)
    widespread = spots[:, int(0.95 * spots.shape[1])]
    return near & (spots[:, -1] <= ROUNDING + SPOT_FACTOR * widespread)
