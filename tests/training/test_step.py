import dataclasses

import jax
import numpy as np
import pytest
from jax.sharding import Mesh

from fsl_jax import open_dataset
from fsl_jax.methods import Relation
from fsl_jax.networks import Conv4
from fsl_jax.training import Recipe, initial_state, make_step
from fsl_jax.training.sharding import AXIS, episode_mesh, replicate
from tests.helpers import assert_close

pytestmark = pytest.mark.slow
METHOD = Relation(Conv4(16))
RECIPE = Recipe(steps=100, episodes_per_step=4, train_way=4, learning_rate=1e-3)


@pytest.fixture(scope="module")
def bank(drawings):
    dataset = open_dataset(drawings)
    return dataset.read(list(dataset.sizes), dataset.preprocessing).on_device()


def trained(bank, devices, recipe=RECIPE, updates=1):
    """The state after four updates, and their losses."""
    mesh = Mesh(np.array(jax.devices("cpu")[:devices]), (AXIS,))
    state, bank = replicate((initial_state(METHOD, recipe, (28, 28, 1)), bank), mesh)
    step, losses = make_step(METHOD, recipe, mesh=mesh, updates=updates), []
    for _ in range(4 // updates):
        state, metrics = step(state, bank)
        losses += metrics["loss"].tolist()
    return state, np.array(losses)


@pytest.fixture(scope="module")
def on_four_devices(bank):
    return trained(bank, devices=4)


def test_four_devices_match_one(bank, on_four_devices):
    state, losses = on_four_devices
    assert len(state.step.devices()) == 4
    _, single_losses = trained(bank, devices=1)
    assert_close(losses, single_losses)


def test_four_devices_reach_the_weights_of_one(bank):
    # Adam would magnify rounding near zero, and it and clipping would hide a gradient's scale.
    recipe = dataclasses.replace(RECIPE, optimiser="sgd", learning_rate=0.1, clip=1e6)
    shared, _ = trained(bank, 4, recipe)
    single, _ = trained(bank, 1, recipe)
    assert_close(shared.variables, single.variables, 1e-3)


def test_many_updates_a_call_match_one_at_a_time(bank, on_four_devices):
    state, losses = trained(bank, devices=4, updates=2)
    assert state.step == 4
    assert_close(losses, on_four_devices[1])


def test_bfloat16_follows_float32_and_keeps_its_state_in_float32(bank, on_four_devices):
    state, losses = trained(bank, 4, dataclasses.replace(RECIPE, precision="bfloat16"))
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state.variables)} == {"float32"}
    assert_close(losses, on_four_devices[1], 2e-2)
    assert not np.allclose(losses, on_four_devices[1], rtol=1e-5, atol=0)


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_step_lowers_for_accelerators_with_their_own_convolution(bank, platform, precision):
    recipe = dataclasses.replace(RECIPE, precision=precision)
    state = jax.eval_shape(lambda: initial_state(METHOD, recipe, (28, 28, 1)))
    step = make_step(METHOD, recipe, updates=20)
    shapes = jax.eval_shape(lambda: bank)
    module = jax.export.export(step, platforms=[platform])(state, shapes).mlir_module()
    convolutions = [line for line in module.splitlines() if "stablehlo.convolution" in line]
    assert len(convolutions) >= 7
    assert all(("xbf16>" in line) == (precision == "bfloat16") for line in convolutions)


def test_the_cpu_gets_our_routines_in_place_of_xla_s_convolution(bank):
    state = jax.eval_shape(lambda: initial_state(METHOD, RECIPE, (28, 28, 1)))
    traced = make_step(METHOD, RECIPE).trace(state, jax.eval_shape(lambda: bank))
    text = traced.lower(lowering_platforms=("cpu",)).compile().as_text()
    assert "fsl_jax_convolution_gradients" in text and " convolution(" not in text


def test_episodes_use_as_many_devices_as_share_them_evenly(monkeypatch):
    devices = jax.devices("cpu")
    monkeypatch.setattr(jax, "devices", lambda: devices)
    assert [episode_mesh(episodes).size for episodes in (1, 2, 5, 6, 8)] == [1, 2, 1, 3, 4]
