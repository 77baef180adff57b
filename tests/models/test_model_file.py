import errno
import os
import pickle

import flax.linen as nn
import jax
import pytest
import safetensors.numpy

from fsl_jax import InputError, Model, Preprocessing, load_model, save_model
from fsl_jax.methods import Prototypical, initialise
from fsl_jax.models import file as model_file
from tests.helpers import assert_identical


class Own(nn.Module):
    width: int = 4

    @nn.compact
    def __call__(self, images, train):
        return nn.Dense(self.width)(images.reshape(len(images), -1))


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: b"",
        lambda file: file[: len(file) // 2],
        lambda file: file[:-1] + bytes([file[-1] ^ 1]),
        lambda file: file.replace(b'size\\": 22', b'size\\": 23'),
        lambda file: b"<html>Not found</html>",
    ],
)
def test_a_damaged_file_is_a_clear_error(tiny_run, path, spoil):
    path.write_bytes(spoil((tiny_run / path.name).read_bytes()))
    with pytest.raises(InputError, match="is damaged, or is not a model file"):
        load_model(path)


def test_loading_runs_no_code(path, tmp_path):
    path.write_bytes(pickle.dumps(Touches(tmp_path / "ran")))
    with pytest.raises(InputError, match="is not a model file"):
        load_model(path)
    assert not (tmp_path / "ran").exists()


def test_a_newer_format_says_to_upgrade(tiny_run, path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", model_file.FORMAT_VERSION + 1)
        save_model(load_model(tiny_run), path)
    with pytest.raises(InputError, match=r"format version 5.*upgrade"):
        load_model(path)


def test_other_safetensors_and_unknown_names_are_told_apart(path):
    safetensors.numpy.save_file({}, path)
    with pytest.raises(InputError, match="not an fsl-jax model file"):
        load_model(path)
    with pytest.raises(InputError, match=r"no model at omniglo; .*omniglot-siamese.*resnet18"):
        load_model("omniglo")


def test_an_own_encoder_is_passed_back_in_and_its_settings_are_checked(path):
    method = Prototypical(Own())
    model = Model(method, initialise(method, jax.random.key(0), (28, 28, 1)), Preprocessing())
    save_model(model, path)
    assert_identical(load_model(path, method=method).variables, model.variables)
    with pytest.raises(InputError, match=r"your own Own; .*method=\[Own\]"):
        load_model(path)
    with pytest.raises(InputError, match="width was 4, now 5"):
        load_model(path, method=Prototypical(Own(5)))


def test_a_full_disk_leaves_the_old_file_and_no_draft(tiny_run, path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    old = (tiny_run / path.name).read_bytes()
    path.write_bytes(old)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"cannot write .*No space left"):
        save_model(load_model(tiny_run), path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [old]
