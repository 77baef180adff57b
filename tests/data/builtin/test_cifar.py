import hashlib
import io
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from fsl_jax import InputError, Preprocessing, open_dataset
from fsl_jax.data.builtin import cifar

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 32, 32, 3), np.uint8)
LABELS = [2, 0, 1, 1, 0, 2]


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A record is the coarse label, the fine label, and the red, green and blue planes."""
    records = [
        bytes([9, label]) + b"".join(image[:, :, colour].tobytes() for colour in range(3))
        for label, image in zip(LABELS, PIXELS, strict=True)
    ]
    members = {"train.bin": records[:4], "test.bin": records[4:]}
    members["fine_label_names.txt"] = [b"apple\nbaby\nbeaver\n\n"]
    with tarfile.open(path := tmp_path / cifar.ARCHIVE, "w:gz") as packed:
        for name, parts in members.items():
            member = tarfile.TarInfo(f"cifar-100-binary/{name}")
            member.size = sum(map(len, parts))
            packed.addfile(member, io.BytesIO(b"".join(parts)))
    monkeypatch.setattr(cifar, "SHA256", hashlib.sha256(path.read_bytes()).hexdigest())
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv(cifar.VARIABLE, str(tmp_path))
    return path


def test_it_is_downloaded_once_and_split(archive, monkeypatch):
    handler = partial(SimpleHTTPRequestHandler, directory=archive.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv(cifar.VARIABLE, f"http://127.0.0.1:{server.server_port}")
        open_dataset("cifar-fs")
        server.shutdown()
    dataset = open_dataset("cifar-fs")
    assert dataset.splits == {"train": ["apple"], "test": ["baby"], "val": ["beaver"]}
    read = dataset.read(["beaver", "apple"], dataset.preprocessing)
    np.testing.assert_array_equal(read.images, PIXELS[[0, 5, 1, 4]])
    assert dataset.read(["baby"], Preprocessing(16, "grey")).images.shape == (2, 16, 16, 1)


def test_a_damaged_or_missing_archive_says_so(archive):
    archive.write_bytes(archive.read_bytes()[:-9])
    with pytest.raises(InputError, match="wrong checksum"):
        open_dataset("cifar-fs")
    archive.unlink()
    with pytest.raises(InputError, match="set FSL_JAX_CIFAR to"):
        open_dataset("cifar-fs")


def test_the_split_is_that_of_the_sample(real_data):
    splits = open_dataset(real_data / "cifar_fs_sample.zip").splits
    assert (set(splits["val"]), set(splits["test"])) == (cifar.VALIDATION, cifar.TEST)
