import os
import shutil
import zipfile

import pytest

from fsl_jax import FewShotWarning, InputError
from fsl_jax.data.sources.folders import find_images
from fsl_jax.data.sources.support import find_support
from tests.helpers import SKETCHES, write_glyphs

JOB = ["predict", "--support", SKETCHES / "examples"]


def test_a_class_named_train_may_have_a_sub_folder(tmp_path):
    write_glyphs(tmp_path, ["bus", "car", "train/steam"], 1)
    with pytest.warns(FewShotWarning, match="merged into their class"):
        assert list(find_support(tmp_path)) == ["bus", "car", "train"]


@pytest.mark.parametrize("zipped", [False, True])
def test_what_cannot_be_read_is_counted_in_one_warning(tmp_path, zipped):
    data = write_glyphs(tmp_path / "data", ["a", "b", ".net"], 1)
    for name in ("x.jxl", "x.SVG", "x.hif", "x.NEF"):
        shutil.copy(data / "a" / "0.png", data / "a" / name)
    (data / "a" / "scan.xyz").write_bytes(b"\0\0\0\x0cJXL ")
    with pytest.warns(FewShotWarning, match=r"left out 6 files or folders.*\.net") as caught:
        found = find_support(shutil.make_archive(data, "zip", data) if zipped else data)
    assert (len(caught), {name: len(files) for name, files in found.items()}) == (
        1,
        {"a": 1, "b": 1},
    )


def test_deflate64_gets_one_message(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a/0.png", b"")
        archive.infolist()[0].compress_type = 9
    with pytest.raises(InputError, match="Deflate64; unpack it first"):
        find_images([tmp_path / "a.zip"])


@pytest.mark.parametrize("make", [os.mkfifo, lambda path: path.symlink_to(path)])
def test_a_pipe_or_a_link_to_itself_is_named_or_skipped(cli, refusal, tmp_path, make):
    shutil.copy(SKETCHES / "new" / "a.png", tmp_path)
    make(tmp_path / "0.png")
    make(tmp_path / "no suffix")
    assert "0.png" in refusal(*JOB, tmp_path)
    status, out, _ = cli(*JOB, tmp_path, "--skip-unreadable")
    assert status == 0 and "moon" in out


def test_a_closed_folder_is_named_or_skipped(cli, refusal, tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        if os.path.basename(path) in ("lost+found", "closed"):  # noqa: PTH119
            raise PermissionError(13, "Permission denied")
        return real(path)

    write_glyphs(tmp_path, ["lost+found", "closed", "open"], 1)
    monkeypatch.setattr(os, "scandir", scandir)
    assert "closed: Permission denied" in refusal(*JOB, tmp_path)
    assert cli(*JOB, tmp_path, "--skip-unreadable")[1].count(".png") == 1


@pytest.mark.parametrize(
    "command",
    [
        [*JOB, "{}"],
        [*JOB, SKETCHES / "new", "--model", "{}"],
        [*JOB, SKETCHES / "new", "--sort-into", "{}"],
        ["check", "--support", "{}.csv"],
        ["evaluate", "--data", "{}"],
        ["train", "relation", "--data", "glyphs", "--out", "{}"],
        ["train", "relation", "--backbone", "{}"],
    ],
)
def test_a_name_that_is_too_long(refusal, command):
    assert "too long" in refusal(*(str(part).format("x" * 300) for part in command))
