"""2×2 max-pooling together with the batch norm's statistics, in one pass each way."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from jax import Array

from fsl_jax.kernels.cpu.code import Code, Position, Vector, View
from fsl_jax.kernels.cpu.launch import Buffer, Part, division_of, launch
from fsl_jax.kernels.cpu.norm import powers_from, through_powers
from fsl_jax.kernels.plain import Maps


class Band(Protocol):
    """One or two rows of an image's maps, which need not be stored."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getitem__(self, place: tuple[Position, ...], /) -> Vector: ...
    def __setitem__(self, place: tuple[Position, ...], vector: Vector, /) -> None: ...


def pooling(maps: Maps) -> tuple[Maps, Array]:
    whole = Buffer(maps.shape, maps.dtype)
    pooled, sums = launch(_pooling, [maps], pooled_and_sums(whole), division_of(maps))
    return pooled, powers_from(sums, maps.shape)


def pooling_gradients(maps: Maps, gradient: Maps, for_powers: Array) -> Sequence[Maps]:
    whole, of_powers = Buffer(maps.shape, maps.dtype), through_powers(for_powers, maps.shape)
    return launch(_pooling_gradients, [maps, gradient, of_powers], [whole], division_of(maps))


def pooled_and_sums(maps: Buffer) -> list[Buffer]:
    batch, height, width, channels = maps.shape
    pooled = Buffer((batch, height // 2, width // 2, channels), maps.dtype)
    return [pooled, Buffer((batch, 2, channels))]


def _pooling(code: Code, part: Part, maps: View, pooled: View, sums: View) -> None:
    for image in part.share_of(maps.shape[0]):
        sums.at(image).clear()
        for y, rows in in_twos(code, maps.shape[1]):
            band = maps.at(image, y * 2).seen_as(rows, *maps.shape[2:])
            pool_band(code, band, pooled.at(image, y), sums.at(image))


def _pooling_gradients(
    code: Code, part: Part, maps: View, gradient: View, of_powers: View, result: View
) -> None:
    for image in part.share_of(maps.shape[0]):
        for y, rows in in_twos(code, maps.shape[1]):
            band = maps.at(image, y * 2).seen_as(rows, *maps.shape[2:])
            for_band = result.at(image, y * 2).seen_as(*band.shape)
            spread_band(code, band, gradient.at(image, y), of_powers, for_band)


def in_twos(code: Code, size: int) -> Iterator[tuple[Position, int]]:
    """The number of each pair of rows or columns, and 2. An odd last one comes with a 1."""
    for number in code.range(0, size // 2):
        yield number, 2
    if size % 2:
        yield size // 2, 1


def pool_band(code: Code, band: Band, pooled: View, sums: View) -> None:
    """Two rows give a pooled row. An odd last row or column only counts in the `sums`."""
    for x, channel, places in _windows(code, band):
        corners = [band[place] for place in places]
        total, squares = corners[0], corners[0] * corners[0]
        for corner in corners[1:]:
            total, squares = total + corner, squares + corner * corner
        sums[0, channel] += total
        sums[1, channel] += squares
        if len(corners) == 4:
            pooled[x, channel] = _largest(corners)


def spread_band(code: Code, band: Band, gradient: View, of_powers: View, result: Band) -> None:
    """The gradient of `pool_band`."""
    for x, channel, places in _windows(code, band):
        corners = [band[place] for place in places]
        gradients = [of_powers[0, channel] + of_powers[1, channel] * corner for corner in corners]
        if len(corners) == 4:
            shares = _shares_of(corners, gradient[x, channel])
            gradients = [each + share for each, share in zip(gradients, shares, strict=True)]
        for place, vector in zip(places, gradients, strict=True):
            result[place] = vector


def _largest(corners: Sequence[Vector]) -> Vector:
    if len(corners) == 1:
        return corners[0]
    first, second = _largest(corners[: len(corners) // 2]), _largest(corners[len(corners) // 2 :])
    return (second > first).choose(second, first)


def _shares_of(corners: Sequence[Vector], gradient: Vector) -> list[Vector]:
    """Each corner's share of the gradient. On a tie, the first gets it all."""
    if len(corners) == 1:
        return [gradient]
    first, second = corners[: len(corners) // 2], corners[len(corners) // 2 :]
    second_wins, zero = _largest(second) > _largest(first), gradient.code.vector(0)
    return [
        *_shares_of(first, second_wins.choose(zero, gradient)),
        *_shares_of(second, second_wins.choose(gradient, zero)),
    ]


def _windows(
    code: Code, band: Band
) -> Iterator[tuple[Position, Position, list[tuple[Position, ...]]]]:
    rows, width, channels = band.shape
    for x, columns in in_twos(code, width):
        for channel in code.vectors(channels):
            yield x, channel, [(r, x * 2 + c, channel) for r in range(rows) for c in range(columns)]
