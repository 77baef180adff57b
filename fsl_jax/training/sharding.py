"""Episodes are shared among the devices. Weights and images are copied to each."""

from typing import TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from fsl_jax.errors import InputError

AXIS = "episodes"
Tree = TypeVar("Tree")


def episode_mesh(episodes: int) -> Mesh:
    """As many devices as divide `episodes` evenly, so their number never changes the result."""
    devices = jax.devices()
    if jax.process_count() > 1 and episodes % len(devices):
        raise InputError(
            f"--episodes-per-step is {episodes}, but across hosts it must be a multiple of "
            f"the {len(devices)} devices"
        )
    used = max(count for count in range(1, len(devices) + 1) if episodes % count == 0)
    return Mesh(np.array(devices[:used]), (AXIS,))


def replicate(tree: Tree, mesh: Mesh) -> Tree:
    """Every process passes the same values. They are copied, so a donation spares the original."""
    sharding = jax.NamedSharding(mesh, PartitionSpec())
    return jax.tree.map(
        lambda leaf: jax.make_array_from_process_local_data(sharding, np.array(leaf)), tree
    )


def to_host(tree: Tree) -> Tree:
    """NumPy copies of replicated arrays, made without the other processes."""
    return jax.tree.map(lambda leaf: np.array(leaf.addressable_data(0)), tree)
