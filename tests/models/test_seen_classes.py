import dataclasses
import json
import shutil
import zipfile

import pytest

from fsl_jax import FewShotWarning, Model, load_model, open_dataset
from fsl_jax.data.builtin.omniglot_names import character_at
from fsl_jax.labelling import verify
from fsl_jax.methods import Prototypical
from fsl_jax.models.seen_classes import is_pretrained, unseen_classes
from tests.helpers import write_glyphs

CHARACTERS = ["character01", "character02"]


def unseen_in(place, **options):
    dataset = open_dataset(place, **options)
    return unseen_classes(load_model("omniglot"), dataset, list(dataset.sizes))


@pytest.mark.filterwarnings("ignore::fsl_jax.FewShotWarning")
def test_a_training_alphabet_is_known_as_a_folder_or_a_zip(tmp_path):
    for alphabet in ("Greek", "Tibetan"):
        write_glyphs(tmp_path / "all" / alphabet, CHARACTERS, 2)
    greek = tmp_path / "all" / "Greek"
    assert (
        unseen_in(greek) == unseen_in(shutil.make_archive(tmp_path / "Greek", "zip", greek)) == []
    )
    assert unseen_in(tmp_path / "all" / "Tibetan") == CHARACTERS
    assert unseen_in(tmp_path / "all") == ["Tibetan"]
    assert unseen_in(tmp_path / "all", leaf_classes=True) == [f"Tibetan/{c}" for c in CHARACTERS]


def test_a_renamed_alphabet_is_known_by_its_files_names_in_pairs_too(tmp_path):
    write_glyphs(tmp_path, CHARACTERS, 3)
    for file in tmp_path.glob("character01/*"):
        file.rename(file.with_name(f"0394_0{file.name}"))
    with pytest.warns(FewShotWarning, match="left out 1 class"):
        assert unseen_in(tmp_path) == ["character02"]
    seen, _, _, a, b, c = sorted(tmp_path.glob("*/*"))
    with pytest.warns(FewShotWarning, match=r"left out 1 pair, since the model"):
        assert verify([(a, b, True), (a, c, False), (a, seen, False)])["pairs"] == 2


def test_every_drawings_name_gives_its_class(omniglot):
    for archive in omniglot.glob("images_*.zip"):
        paths = [name for name in zipfile.ZipFile(archive).namelist() if name.endswith(".png")]
        assert [*map(character_at, paths)] == ["/".join(p.split("/")[-3:-1]) for p in paths]


def test_a_pretrained_encoder_claims_no_unseen_classes(cli, backbone, photos):
    job = ["evaluate", "--data", photos / "new", "--way", 2, "--shot", 1, "--episodes", 5]
    told = cli(*job, "--model", backbone)[1]
    assert "the pretrained encoder may have seen" in told and "unseen" not in told
    assert json.loads(cli(*job, "--model", backbone, "--json")[1])["pretrained"] is True
    start = load_model(backbone)
    from_scratch = Model(Prototypical(start.network), {}, start.preprocessing)
    assert is_pretrained(dataclasses.replace(from_scratch, origin={"init": "resnet18"}))
    assert not is_pretrained(from_scratch) and not is_pretrained(load_model("omniglot"))
