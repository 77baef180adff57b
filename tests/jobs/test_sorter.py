import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import example, given, settings, strategies as st

from fsl_jax import InputError
from fsl_jax.jobs import sorter as sorting
from fsl_jax.labelling import Sorter
from tests.helpers import SKETCHES

A, B = SKETCHES / "new" / "a.png", SKETCHES / "new" / "b.png"


@given(st.lists(st.text(), min_size=1, max_size=6, unique=True))
@example(["..", "../up", "/abs", ".", "", "_rejected", "a", "A", "a/b", "a_b", "x" * 999, "CON"])
def test_any_labels_get_folders_of_their_own_directly_inside(labels):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "deep", "sorted")
        sorter = Sorter(root, labels)
        places = [sorter.add(A, label) for label in [*labels, None]]
        assert {place.parent.parent for place in places} == {root}
        assert len({place.parent.name.casefold() for place in places}) == len(labels) + 1
        assert sorted(Path(scratch).rglob("a.png")) == sorted(places)


@pytest.mark.parametrize("link", [False, True])
def test_nothing_is_overwritten_or_added_twice(tmp_path, link):
    (tmp_path / "moon").mkdir()
    (tmp_path / "moon" / "a.png").write_bytes(B.read_bytes())
    first, again = (Sorter(tmp_path, ["moon"], link=link).add(A, "moon") for _ in range(2))
    assert first == again == tmp_path / "moon" / "a (2).png" and first.is_symlink() == link
    assert [p.read_bytes() for p in (first, first.with_name("a.png"))] == [
        A.read_bytes(),
        B.read_bytes(),
    ]


def test_a_link_in_the_folder_leads_nothing_out(tmp_path):
    (tmp_path / "sorted" / "star").mkdir(parents=True)
    (tmp_path / "sorted" / "star" / "a.png").symlink_to(tmp_path / "outside.png")
    Sorter(tmp_path / "sorted", ["star"]).add(A, "star")
    assert not (tmp_path / "outside.png").exists()
    (tmp_path / "sorted" / "moon").symlink_to(tmp_path)
    with pytest.raises(InputError, match="moon is a link or a file"):
        Sorter(tmp_path / "sorted", ["moon"])


def test_the_command_sorts_rejects_apart_and_prints_the_counts(cli, tmp_path):
    flags = ["--reject-below", 0.9, "--sort-into", tmp_path]
    status, _, err = cli("predict", "--support", SKETCHES / "examples", SKETCHES / "new", *flags)
    found = {path.relative_to(tmp_path).as_posix() for path in tmp_path.glob("*/*")}
    assert found == {"moon/a.png", "fish/b.png", "star/c.png", "house/d.png", "_rejected/e.png"}
    assert status == 0 and ["moon", "1", str(tmp_path / "moon")] in map(str.split, err.splitlines())


def test_sorting_within_the_queries_folder_twice_adds_nothing(cli, tmp_path):
    pile = shutil.copytree(SKETCHES / "new", tmp_path / "pile")
    job = ["predict", "--support", SKETCHES / "examples", tmp_path, "--sort-into", tmp_path]
    first, again = cli(*job), cli(*job)
    assert first[1] == again[1] and "left out 5 images" in again[2]
    assert (len(list(tmp_path.glob("*/*"))), len(list(pile.iterdir()))) == (10, 5)


def sorted_files(root):
    return sorted(path.relative_to(root).as_posix() for path in root.glob("*/*"))


@pytest.mark.parametrize("link", [False, True])
def test_a_corrected_image_ends_in_one_folder_and_only_our_copies_go(tmp_path, link):
    (tmp_path / "moon").mkdir()
    shutil.copy(B, tmp_path / "moon")  # the user's own
    for label in ("moon", "star"):
        sorter = Sorter(tmp_path, ["moon", "star"], link=link)
        for image in (A, B):
            sorter.add(image, label)
    assert sorted_files(tmp_path) == ["moon/b.png", "star/a.png", "star/b.png"]


def test_a_copy_that_was_edited_or_moved_by_hand_is_the_users(tmp_path):
    sorter = Sorter(tmp_path, ["moon", "star"])
    edited, moved = sorter.add(A, "star"), sorter.add(B, "moon")
    edited.write_bytes(b"retouched")
    moved.rename(tmp_path / "star" / "b.png")
    sorter = Sorter(tmp_path, ["moon", "star"])
    for image in (A, B):
        sorter.add(image, "moon")
    assert sorted_files(tmp_path) == ["moon/a.png", "star/a.png", "star/b.png"]


def test_guesses_are_not_sorted_into_the_examples(refusal, tmp_path):
    examples = shutil.copytree(SKETCHES / "examples", tmp_path / "examples")
    job = ["predict", "--support", examples, SKETCHES / "new", "--sort-into"]
    for folder in (examples, examples / "moon" / "more"):
        assert "would become examples" in refusal(*job, folder)


@pytest.mark.parametrize("zipped", [False, True])
def test_a_sorted_folder_gives_no_labels_until_it_is_checked(cli, refusal, tmp_path, zipped):
    folder = tmp_path / "sorted"
    cli("predict", "--support", SKETCHES / "examples", SKETCHES / "new", "--sort-into", folder)
    place = shutil.make_archive(folder, "zip", tmp_path, "sorted") if zipped else folder
    assert "their folders are guesses" in refusal("predict", "--support", place, A)
    assert "their folders are guesses" in refusal("evaluate", "--data", place)
    (folder / ".fsl-jax-sorted").unlink()
    assert cli("predict", "--support", folder, A)[0] == 0


LABELS = ["moon", "star", "fish"]
SORT = st.tuples(st.sampled_from(["copy", "link"]), st.integers(0, 9), st.sampled_from(LABELS))
REMOVAL = st.tuples(st.just("remove"), st.integers(0, 2), st.none())


@settings(max_examples=150)
@given(st.lists(SORT | REMOVAL, max_size=10))
@example([("copy", 0, "moon"), ("remove", 0, None), ("link", 2, "star")])
@example([("copy", 0, "moon"), ("link", 0, "star"), ("remove", 0, None)])
@example([("link", 0, "moon"), ("copy", 0, "moon"), ("remove", 0, None)])
def test_no_sequence_of_sorts_loses_an_image_that_was_copied(steps):
    with tempfile.TemporaryDirectory() as scratch:
        root, copied = Path(scratch, "sorted"), set()
        originals = [Path(scratch, str(number), "a.png") for number in range(3)]
        for path, content in zip(originals, [b"twin", b"other", b"twin"], strict=True):
            path.parent.mkdir()
            path.write_bytes(content)
        for act, number, label in steps:
            files = [path for path in [*originals, *sorted(root.glob("*/*"))] if path.exists()]
            if act == "remove":
                originals[number].unlink(missing_ok=True)
            elif files:
                content = (file := files[number % len(files)]).read_bytes()
                assert (
                    Sorter(root, LABELS, link=act == "link").add(file, label).read_bytes()
                    == content
                )
                copied |= {content} if act == "copy" else set()
            assert copied <= {p.read_bytes() for p in root.glob("*/*") if not p.is_symlink()}


def namesakes(folder, count):
    for number in range(count):
        (folder / str(number)).mkdir(parents=True)
        (folder / str(number) / "0.png").write_text(str(number))
    return sorted(folder.glob("*/0.png"))


def test_sorts_at_once_overwrite_nothing(tmp_path):
    files = namesakes(tmp_path / "pile", 80)

    def sort(part):
        sorter = Sorter(tmp_path / "sorted", ["a"])
        return [sorter.add(file, "a") for file in files[part::4]]

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(sort, range(4)))
    assert sorted(int(path.read_text()) for path in tmp_path.glob("sorted/a/*")) == [*range(80)]


def test_files_of_one_name_are_not_read_again_for_each_other(tmp_path, monkeypatch):
    files, reads, digest = namesakes(tmp_path / "pile", 40), [], sorting.content_digest
    monkeypatch.setattr(sorting, "content_digest", lambda p: reads.append(p) or digest(p))
    for _ in range(2):
        sorter = Sorter(tmp_path / "sorted", ["a"])
        assert len({sorter.add(file, "a") for file in files}) == 40
    assert len(reads) <= 4 * 40 and len(sorted_files(tmp_path / "sorted")) == 40


def test_a_link_of_ours_follows_an_original_that_has_moved(tmp_path):
    (first := tmp_path / "a.png").write_bytes(b"one image")
    Sorter(tmp_path / "out", "xy", link=True).add(first, "x")
    (tmp_path / "moved").mkdir()
    moved = first.rename(tmp_path / "moved" / "a.png")
    place = Sorter(tmp_path / "out", "xy", link=True).add(moved, "x")
    assert list((tmp_path / "out" / "x").iterdir()) == [place] and place.resolve() == moved
