"""The pooled sum of each query's maps with each support's. The sums are never stored."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from fsl_jax.kernels.cpu.code import Code, Position, Vector, View
from fsl_jax.kernels.cpu.launch import Buffer, Division, Part, division_of, launch
from fsl_jax.kernels.cpu.norm import powers_from, through_powers
from fsl_jax.kernels.cpu.pooling import in_twos, pool_band, pooled_and_sums, spread_band
from fsl_jax.kernels.plain import Maps


def pooled_sums(support: Maps, query: Maps) -> tuple[Maps, Array]:
    pairs, division = _of_all_pairs(support, query)
    pooled, sums = launch(_pairs, [support, query], pooled_and_sums(pairs), division)
    return pooled, powers_from(sums, pairs.shape)


def pooled_sums_gradients(
    support: Maps, query: Maps, gradient: Maps, for_powers: Array
) -> tuple[Maps, Maps]:
    pairs, division = _of_all_pairs(support, query)
    inputs = [support, query, gradient, through_powers(for_powers, pairs.shape)]
    outputs = [Buffer((division.parts, *support.shape)), Buffer(query.shape)]
    by_part, for_query = launch(_pairs_gradients, inputs, outputs, division)
    return sum(by_part[1:], by_part[0]), for_query


def _of_all_pairs(support: Maps, query: Maps) -> tuple[Buffer, Division]:
    """The maps that are not stored, and how threads share them: by query."""
    pairs = Buffer((len(query) * len(support), *query.shape[1:]), jnp.result_type(support, query))
    return pairs, division_of(Buffer((len(query), len(support), *query.shape[1:])))


@dataclass(frozen=True)
class _Sum:
    """Of two bands. Its gradient, when that is written here, is added to both."""

    first: View
    second: View

    @property
    def shape(self) -> tuple[int, ...]:
        return self.first.shape

    def __getitem__(self, place: tuple[Position, ...]) -> Vector:
        return self.first[place] + self.second[place]

    def __setitem__(self, place: tuple[Position, ...], gradient: Vector) -> None:
        self.first[place] += gradient
        self.second[place] += gradient


def _pairs(code: Code, part: Part, *arrays: View) -> None:
    support, query, pooled, sums = arrays
    for q in part.share_of(query.shape[0]):
        for s in code.range(0, support.shape[0]):
            pair = q * support.shape[0] + s
            sums.at(pair).clear()
            for y, rows in in_twos(code, query.shape[1]):
                band = _band_of(support.at(s), query.at(q), y, rows)
                pool_band(code, band, pooled.at(pair, y), sums.at(pair))


def _pairs_gradients(code: Code, part: Part, *arrays: View) -> None:
    support, query, gradient, of_powers, by_part, for_query = arrays
    for_support = by_part.at(part.number)
    for_support.clear()
    for q in part.share_of(query.shape[0]):
        for_query.at(q).clear()
        for s in code.range(0, support.shape[0]):
            for y, rows in in_twos(code, query.shape[1]):
                band = _band_of(support.at(s), query.at(q), y, rows)
                result = _band_of(for_support.at(s), for_query.at(q), y, rows)
                spread_band(code, band, gradient.at(q * support.shape[0] + s, y), of_powers, result)


def _band_of(first: View, second: View, y: Position, rows: int) -> _Sum:
    return _Sum(*(image.at(y * 2).seen_as(rows, *image.shape[1:]) for image in (first, second)))
