"""Files that are made to be shared say nothing of the maker's folders."""

import dataclasses

from fsl_jax import Classifier, Inspector, load_model
from fsl_jax.models.seen_classes import SEEN_IMAGES
from tests.helpers import SKETCHES


def test_a_classifier_of_a_run(tiny_run, tmp_path, tmp_path_factory):
    Classifier.from_examples(SKETCHES / "examples", tiny_run).save(path := tmp_path / "a")
    assert tmp_path_factory.getbasetemp().name.encode() not in path.read_bytes()
    saved, model = Classifier.load(path).model, load_model(tiny_run)
    assert saved.seen_classes == model.seen_classes
    assert saved.origin[SEEN_IMAGES] == model.origin[SEEN_IMAGES]


def test_a_backbone_from_a_folder_and_classes_from_a_table_of_pairs(backbone, photos, tmp_path):
    names = ("/home/private/017/0.png", "private/018/0.png")
    origin = {"folder": "/home/private/resnet", SEEN_IMAGES: {name: [name[-8:]] for name in names}}
    model = dataclasses.replace(load_model(backbone), origin=origin, seen_classes=names)
    Classifier.from_examples(photos / "examples", model).save(tmp_path / "classifier")
    Inspector.from_examples(photos / "examples" / "a", model).save(tmp_path / "inspector")
    for path in tmp_path.iterdir():
        assert b"private" not in path.read_bytes()
        assert load_model(path).origin[SEEN_IMAGES] == {"0.png": ["17/0.png", "18/0.png"]}
