"""3×3 convolution by Winograd's method, and its gradients.

A tile of m×m outputs takes (m + 2)² products for each pair of channels, instead of 9m². Tiles go
through in groups whose spectra stay in the cache, so only the maps themselves cross to memory.
"""

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from fsl_jax.kernels.cpu import target
from fsl_jax.kernels.cpu.code import Code, View
from fsl_jax.kernels.cpu.kernel_spectra import kernel_gradient, matrix_at, spectra_of
from fsl_jax.kernels.cpu.launch import Buffer, Part, division_of, launch
from fsl_jax.kernels.cpu.product import in_panels, multiply, packed_along_columns, packed_along_rows
from fsl_jax.kernels.cpu.tiles import Tiles, Tiling, tiling_for
from fsl_jax.kernels.cpu.transforms import from_points, to_points, transforms_for
from fsl_jax.kernels.plain import MOST_COLOURS, Kernel, Maps


def convolution(maps: Maps, kernel: Kernel, *, padding: int) -> Maps:
    filters = kernel.shape[-1]
    maps = maps.astype(_type_for(maps))
    maps, kernel = _in_whole_vectors(maps, 3), _in_whole_vectors(kernel, 2, 3)
    (batch, height, width, inputs), outputs = maps.shape, kernel.shape[-1]
    result = Buffer((batch, height + 2 * padding - 2, width + 2 * padding - 2, outputs), maps.dtype)
    parts, _ = division = division_of(result)
    tiling = tiling_for(result, inputs, parts)
    spaces = [
        tiling.spectra(parts, tiling.group * inputs),
        tiling.spectra(parts, tiling.group * outputs, "float32"),
        tiling.spectra(parts, max(inputs, outputs), "float32"),
    ]
    arrays = [maps, spectra_of(kernel, tiling, transposed=False)]
    padded, *_ = launch(
        _convolution, arrays, [result, *spaces], division, tiling=tiling, padding=padding
    )
    return padded[..., :filters]


def convolution_gradients(
    maps: Maps, kernel: Kernel, gradient: Maps, *, padding: int
) -> tuple[Maps, Kernel]:
    channels, filters = kernel.shape[2:]
    maps, gradient = (_in_whole_vectors(a.astype(_type_for(maps)), 3) for a in (maps, gradient))
    kernel = _in_whole_vectors(kernel, 2, 3)
    inputs, outputs = kernel.shape[2:]
    parts, _ = division = division_of(gradient)
    tiling = tiling_for(Buffer(gradient.shape, gradient.dtype), inputs, parts)
    results = [Buffer(maps.shape, maps.dtype), tiling.spectra(parts, inputs * outputs, "float32")]
    spaces = [
        tiling.spectra(parts, tiling.group * inputs),
        tiling.spectra(parts, tiling.group * outputs),
        tiling.spectra(parts, tiling.group * inputs, "float32"),
        tiling.spectra(parts, max(inputs, outputs), "float32"),
        Buffer((parts, 2, tiling.group * max(inputs, outputs))),
    ]
    arrays = [maps, spectra_of(kernel, tiling, transposed=True), gradient]
    for_maps, by_part, *_ = launch(
        _convolution_gradients, arrays, results + spaces, division, tiling=tiling, padding=padding
    )
    for_kernel = kernel_gradient(by_part, kernel, tiling)
    return for_maps[..., :channels], for_kernel[..., :channels, :filters]


def _type_for(maps: Maps) -> DTypeLike:
    """Spectra in bfloat16 would round away the contrast of pale images."""
    return jnp.float32 if maps.shape[-1] <= MOST_COLOURS else maps.dtype


def _in_whole_vectors(array: Array, *axes: int) -> Array:
    lanes = target.host().lanes
    return jnp.pad(array, [(0, -size % lanes * (n in axes)) for n, size in enumerate(array.shape)])


def _convolution(code: Code, part: Part, *arrays: View, tiling: Tiling, padding: int) -> None:
    maps, kernel, result, *spaces = arrays
    spectra, products, halfway = (space.at(part.number) for space in spaces)
    inputs, outputs, group = maps.shape[-1], result.shape[-1], tiling.group
    transforms = transforms_for(tiling.height, tiling.width)
    tiles = Tiles(code, part, maps.shape[0], tiling)
    for first in tiles.groups():
        for slot in code.range(0, group):
            values = tiles.values_in(maps, first + slot, padding)
            points = tiling.points_in(spectra, slot * inputs)
            to_points(code, transforms.inputs, values, points, halfway.seen_as(1, inputs))
        for point in code.range(0, tiling.points):
            left = packed_along_rows(spectra.at(point).seen_as(group, inputs))
            right = matrix_at(kernel, point, inputs, outputs)
            multiply(code, left, right, products.at(point).seen_as(group, outputs))
        for slot in code.range(0, group):
            points = tiling.points_in(products, slot * outputs)
            values = tiles.values_in(result, first + slot)
            from_points(code, transforms.outputs, points, values, halfway.seen_as(1, outputs))


def _convolution_gradients(
    code: Code, part: Part, *arrays: View, tiling: Tiling, padding: int
) -> None:
    """The steps of `_convolution`, transposed. Tiles of the maps overlap, so they are added up."""
    maps, kernel, gradient, for_maps, *spaces = arrays
    for_kernel, of_maps, of_gradient, products, halfway, packed = (
        s.at(part.number) for s in spaces
    )
    inputs, outputs, group = maps.shape[-1], gradient.shape[-1], tiling.group
    transforms = transforms_for(tiling.height, tiling.width)
    tiles = Tiles(code, part, maps.shape[0], tiling)
    if adds_up := tiling.groups > 1:
        for_kernel.clear()
    for first in tiles.groups():
        for slot in code.range(0, group):
            values = tiles.values_in(maps, first + slot, padding)
            points = tiling.points_in(of_maps, slot * inputs)
            to_points(code, transforms.inputs, values, points, halfway.seen_as(1, inputs))
            values = tiles.values_in(gradient, first + slot)
            points = tiling.points_in(of_gradient, slot * outputs)
            to_points(code, transforms.outputs, values, points, halfway.seen_as(1, outputs))
        for point in code.range(0, tiling.points):
            seen = of_maps.at(point).seen_as(group, inputs)
            gradients = of_gradient.at(point).seen_as(group, outputs)
            left, right = packed_along_rows(gradients), matrix_at(kernel, point, outputs, inputs)
            multiply(code, left, right, products.at(point).seen_as(group, inputs))
            left = packed_along_columns(seen, packed.at(0)).transposed(1, 0)
            right = in_panels(packed_along_columns(gradients, packed.at(1)))
            multiply(code, left, right, for_kernel.at(point).seen_as(inputs, outputs), add=adds_up)
        for slot in code.range(0, group):
            with code.when(tiles.begins_an_image(first + slot)):
                for_maps.at(tiles.image_of(first + slot)).clear()
            points = tiling.points_in(products, slot * inputs)
            values = tiles.values_in(for_maps, first + slot, padding)
            space = halfway.seen_as(1, inputs)
            from_points(code, transforms.inputs, points, values, space, add=True)
