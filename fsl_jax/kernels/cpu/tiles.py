"""How maps are cut into tiles for Winograd's convolution."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from fsl_jax.kernels.cpu.code import Code, Integer, Position, Truth, View
from fsl_jax.kernels.cpu.launch import Buffer, Part
from fsl_jax.kernels.cpu.product import multiplied_as
from fsl_jax.kernels.cpu.transforms import Grid

LARGEST_TILE = {"float32": 6, "bfloat16": 5}  # a larger tile magnifies rounding more
LARGEST_SPECTRA = 2**23  # values of a kernel. Wide kernels take smaller tiles, to spare memory
TILES_A_KERNEL = 16  # transforming the kernel takes as long as so many tiles do
SMALLEST_GROUP, GROUP_STEP = 24, 4  # in tiles
WEIGHTS_A_TILE = 512  # a wide kernel's spectra come from memory, which only a large group repays
GAP = 32  # values between the spectra of two points, which would else compete for cache sets


class Tiling(NamedTuple):
    """Of a convolution's outputs."""

    height: int  # of a tile
    width: int
    rows: int  # of tiles in an image
    columns: int
    group: int  # the tiles that are multiplied together
    groups: int  # of one part
    dtype: str  # of the spectra that are multiplied

    @property
    def points(self) -> int:
        return (self.height + 2) * (self.width + 2)

    def spectra(self, parts: int, values: int, dtype: str | None = None) -> Buffer:
        """Room for so many values at each point."""
        return Buffer((parts, self.points, values + GAP), dtype or self.dtype)

    def points_in(self, spectra: View, start: Position) -> Grid:
        across = spectra.code.integer(self.width + 2)
        return lambda row, column: spectra.at(across * row + column, start)


def tiling_for(result: Buffer, inputs: int, parts: int) -> Tiling:
    """The tile that takes the fewest products, and groups that fill a part evenly."""
    (batch, height, width, outputs), dtype = result.shape, multiplied_as(result.dtype)

    def counts(tile: tuple[int, ...]) -> tuple[int, int]:
        return math.ceil(height / tile[0]), math.ceil(width / tile[1])

    def cost(tile: tuple[int, ...]) -> tuple[int, int]:
        points = (tile[0] + 2) * (tile[1] + 2)
        excess = max(0, points * inputs * outputs - LARGEST_SPECTRA)
        return excess, points * (batch * math.prod(counts(tile)) + TILES_A_KERNEL)

    tile = min(itertools.product(range(2, LARGEST_TILE[dtype] + 1), repeat=2), key=cost)
    tiles = math.ceil(batch / parts) * math.prod(counts(tile))
    groups = math.ceil(tiles / max(SMALLEST_GROUP, inputs * outputs // WEIGHTS_A_TILE))
    group = GROUP_STEP * math.ceil(tiles / groups / GROUP_STEP)
    return Tiling(tile[0], tile[1], *counts(tile), group, groups, dtype)


class Tiles:
    """The tiles of one part's images, numbered through the whole batch."""

    def __init__(self, code: Code, part: Part, batch: int, tiling: Tiling) -> None:
        self._code, self._tiling, self._an_image = code, tiling, tiling.rows * tiling.columns
        self._start, self._stop = (image * self._an_image for image in part.bounds(batch))

    def groups(self) -> Iterator[Integer]:
        """The first tile of each. The last group may reach past the part's end."""
        return self._code.range(self._start, self._stop, self._tiling.group)

    def image_of(self, tile: Integer) -> Integer:
        return tile // self._an_image

    def begins_an_image(self, tile: Integer) -> Truth:
        return (tile % self._an_image).within(1) & tile.within(self._stop)

    def values_in(self, maps: View, tile: Integer, padding: int = 0) -> Grid:
        """Outside the image or past the part's end, zeros are read, and what is written is lost."""
        tiling, (_, height, width, channels) = self._tiling, maps.shape
        outside = self._code.local(channels, dtype=maps.dtype)
        with self._code.builder.goto_entry_block():
            outside.clear()
        image, is_ours = maps.at(self.image_of(tile)), tile.within(self._stop)
        top = tile % self._an_image // tiling.columns * tiling.height - padding
        left = tile % tiling.columns * tiling.width - padding

        def channels_at(row: Position, column: Position) -> View:
            y, x = top + row, left + column
            return (is_ours & y.within(height) & x.within(width)).choose(image.at(y, x), outside)

        return channels_at
