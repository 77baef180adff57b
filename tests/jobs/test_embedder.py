"""Every job has the same cache, the same progress and the same handling of bad files."""

import shutil

import pytest

import fsl_jax
from fsl_jax import Classifier, FewShotWarning, InputError, Inspector, load_model
from fsl_jax.jobs.feature_cache import feature_folder
from tests.helpers import count_embedded, texture


def pairs_of(files):
    return [(files[0], other, number % 2 == 0) for number, other in enumerate(files[1:])]


def piled(files, model, **options):
    with fsl_jax.Pile(files, files[0].parent / "labels.csv", model=model, **options) as pile:
        pile.answer({0: "a", 1: "b"})


def predicted(files, model, cache=True, **options):
    classifier = Classifier.from_examples({"a": files[0], "b": files[1]}, model, cache=cache)
    return list(classifier.stream(files, **options))


def inspected(files, model, cache=True, **options):
    return list(Inspector.from_examples(files[0], model, cache=cache).stream(files, **options))


def measured(files, model, cache=True, **options):
    classifier = Classifier.from_examples({"a": files[0], "b": files[1]}, model, cache=cache)
    return fsl_jax.measure(classifier, {"a": files}, **options)


JOBS = {
    "examples": lambda files, model, **o: Classifier.from_examples({"a": files}, model, **o),
    "predict": predicted,
    "measure": measured,
    "good examples": Inspector.from_examples,
    "inspect": inspected,
    "compare": lambda files, model, **o: fsl_jax.compare(files[0], files[1:], model, **o),
    "pairs": lambda files, model, **o: fsl_jax.compare_pairs(pairs_of(files), model, **o),
    "verify": lambda files, model, **o: fsl_jax.verify(pairs_of(files), model, **o),
    "search": lambda files, model, **o: fsl_jax.search(files[0], files, model, **o),
    "embed": fsl_jax.embed_images,
    "suggest": lambda files, model, **o: fsl_jax.suggest(files, 2, model=model, **o),
    "label": piled,
}
pytestmark = pytest.mark.filterwarnings("ignore:.*left out")


@pytest.fixture(scope="module")
def model(backbone):
    return load_model(backbone)


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for number in range(5):
        texture(number, 0).save(tmp_path / f"{number}.png")
    return sorted(tmp_path.glob("*.png"))


@pytest.mark.parametrize("job", JOBS)
def test_a_job_keeps_features_unless_it_is_told_not_to(job, files, model, monkeypatch):
    JOBS[job](files, model, cache=False)
    assert not feature_folder().exists()
    JOBS[job](files, model)
    embedded = count_embedded(monkeypatch)
    JOBS[job](files, model)
    assert not embedded


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("fault", ["damaged", "missing"])
def test_a_bad_file_is_named_or_skipped_and_progress_reaches_the_end(job, fault, files, model):
    files[3].write_text("no picture") if fault == "damaged" else files[3].unlink()
    with pytest.raises(InputError, match=r"3\.png.*skip_unreadable=True skips"):
        JOBS[job](files, model)
    done = []
    with pytest.warns(FewShotWarning, match=r"skipped 1 file.*3\.png"):
        JOBS[job](files, model, skip_unreadable=True, progress=done.append)
    assert done == sorted(done) and done[-1] == 5


def test_the_compare_command_skips_a_bad_reference_and_a_bad_pair(cli, refusal, files, backbone):
    files[3].write_text("no picture")
    job = ["compare", "--model", backbone]
    assert "3.png" in refusal(*job, *files)
    sound = cli(*job, *files[:3], files[4])[1]
    assert cli(*job, *files, "--skip-unreadable")[:2] == (0, sound)
    assert "3.png" in refusal(*job, files[3], files[0], files[1], "--skip-unreadable")
    table = files[0].parent / "pairs.csv"
    table.write_text("a,b\n0.png,3.png\n1.png,2.png")
    status, out, err = cli(*job, "--pairs", table, "--skip-unreadable")
    assert (status, len(out.splitlines())) == (0, 2) and "2.png" in out and "skipped 1" in err


def test_a_pile_with_no_cache_writes_none_for_the_maps_of_cut_outs(files, model, tmp_path):
    for number, file in enumerate(files):
        (page := texture(0, 0).point(lambda _: 255)).paste(texture(number, 0, (20, 20)), (14, 14))
        page.save(file)
    support = Classifier.from_examples({"c": files[4]}, model)
    shutil.rmtree(feature_folder())
    for classifier in (None, support):
        labels = tmp_path / f"{bool(classifier)}.csv"
        with fsl_jax.Pile(files, labels, classifier, model=model, cache=False) as pile:
            pile.answer({0: "a", 1: "b"})
            assert pile.classifier().examples.features.maps
    assert not feature_folder().exists()


def test_a_classifier_with_no_cache_keeps_none_in_the_jobs_that_it_is_given_to(files, model):
    support = {name: [texture(kind, n) for n in range(3)] for kind, name in enumerate("ab")}
    classifier = Classifier.from_examples(support, model, cache=False)
    fsl_jax.suggest(files, 2, classifier)
    fsl_jax.search(files[0], files, support=classifier)
    fsl_jax.Pile(files, files[0].parent / "labels.csv", classifier).close()
    assert not feature_folder().exists()


def test_auto_is_the_photo_model_for_an_inspector(files, backbone, monkeypatch):
    monkeypatch.setattr("fsl_jax.jobs.inspector.FOR_INSPECTION", str(backbone))
    found, expected = (Inspector.from_examples(files, name) for name in ("auto", backbone))
    assert found.alarm.held_out.tolist() == expected.alarm.held_out.tolist()
