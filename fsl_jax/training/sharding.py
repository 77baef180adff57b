"""Episodes are shared among the devices. Weights and images are copied to each."""

from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from fsl_jax.errors import InputError
from fsl_jax.naming import argument

AXIS = "episodes"
Tree = TypeVar("Tree")


def episode_mesh(episodes: int) -> Mesh:
    """As many devices as divide `episodes` evenly, so their number never changes the result.

    Every host gives the same number, however many it has.
    """
    hosts = range(jax.process_count())
    by_host = [[d for d in jax.devices() if d.process_index == host] for host in hosts]
    if episodes % len(hosts):
        raise InputError(
            f"{argument('episodes_per_step')} is {episodes}, but it must be a multiple of "
            f"the {len(hosts)} processes"
        )
    counts = range(1, min(map(len, by_host)) + 1)
    each = max(count for count in counts if episodes % (count * len(hosts)) == 0)
    return Mesh(np.array([device for devices in by_host for device in devices[:each]]), (AXIS,))


def replicate(tree: Tree, mesh: Mesh, *, copy: bool = True) -> Tree:
    """Every process passes the same values. A `copy` spares the original from a donation."""
    sharding = jax.NamedSharding(mesh, PartitionSpec())

    def place(leaf: np.ndarray) -> jax.Array:
        def values(_: object) -> np.ndarray:
            return np.array(leaf) if copy else np.asarray(leaf)

        return jax.make_array_from_callback(np.shape(leaf), sharding, values)

    return jax.tree.map(place, tree)


def from_first_host(tree: Tree, mesh: Mesh) -> Tree:
    """The first host's values on every device, whatever the others pass."""
    if jax.process_count() == 1:
        return replicate(tree, mesh)
    by_device = jax.NamedSharding(mesh, PartitionSpec(AXIS))

    def stack(leaf: np.ndarray) -> jax.Array:
        shape = (mesh.size, *np.shape(leaf))
        return jax.make_array_from_callback(shape, by_device, lambda _: np.array(leaf)[None])

    first = jax.jit(
        lambda stacked: jax.tree.map(lambda leaf: leaf[0], stacked),
        out_shardings=jax.NamedSharding(mesh, PartitionSpec()),
    )
    return first(jax.tree.map(stack, tree))


def to_host(tree: Tree) -> Tree:
    """NumPy copies of replicated arrays, made without the other processes."""
    return jax.tree.map(lambda leaf: np.array(leaf.addressable_data(0)), tree)
