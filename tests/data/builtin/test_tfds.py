import numpy as np
import pytest
from PIL import Image

from fsl_jax import InputError, Preprocessing, open_dataset


def test_a_prepared_data_set_is_read_by_class_across_its_splits_each_image_once(
    tfds, tmp_path, monkeypatch
):
    class Shades(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            label = tfds.features.ClassLabel(names=["dark", "light"])
            features = tfds.features.FeaturesDict({"image": tfds.features.Image(), "label": label})
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples(4), "test": self._generate_examples(1)}

        def _generate_examples(self, count):
            for n in range(count):
                Image.new("L", (9, 9), 200 * (n % 2) + n).save(path := tmp_path / f"{n}.png")
                yield n, {"image": str(path), "label": n % 2}

    config = tfds.download.DownloadConfig(try_download_gcs=False)
    Shades(data_dir=tmp_path, file_format="array_record").download_and_prepare(
        download_config=config
    )
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    images = open_dataset("tfds:shades").read(["dark", "light"], Preprocessing(8, "grey"))
    assert images.sizes == {"dark": 2, "light": 2}  # the test split repeats an image
    np.testing.assert_array_equal(np.sort(images.images.mean((1, 2, 3))), [0, 2, 201, 203])


def test_an_unprepared_data_set_says_how_to_prepare_it(tfds):
    with pytest.raises(InputError, match=r'python -c .*tfds.data_source\("cifar100"\)'):
        open_dataset("tfds:cifar100")
