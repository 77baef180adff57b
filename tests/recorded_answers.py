"""Record every job's answers on the real data, and compare a later tree's answers with them.

    python -m tests.recorded_answers DIR          # the first call records, and later ones compare
    python -m tests.recorded_answers DIR pairs    # only these jobs

It uses public names alone, so it runs against any release. DIR also keeps the files that the
recording tree saved, which the later tree must open with the same answers.
"""

import dataclasses
import json
import os
import sys
import warnings
import zipfile
from functools import cache
from pathlib import Path

import jax
import numpy as np

from fsl_jax import (
    Classifier,
    InputError,
    Inspector,
    OnnxClassifier,
    compare,
    load_model,
    open_dataset,
)
from fsl_jax.episodes import EpisodeShape, ImageBank, sample_with_classes
from fsl_jax.evaluation import evaluate_dataset
from fsl_jax.labelling import compare_pairs, measure, measure_inspector, search, suggest, verify
from fsl_jax.methods import METHODS
from fsl_jax.training import plan, run_plan

TOLERANCE = 2e-4
PHOTOS = [f"photos/{n}" for n in ("satellite", "steel", "grocery", "signs", "clothing", "faces")]
PHOTOS += ["unseen_photos/plankton", "unseen_photos/blood"]
HEADS = ("model", "mean", "nearest", "ridge", "lda", "logistic", "tim", "graph", "parts")
RECIPES = ("quick", "full", "paper", "cifar", "verification")
model_named = cache(load_model)


def unpacked(name):
    if not Path(name).exists():
        zipfile.ZipFile(f"{os.environ['FSL_JAX_TEST_DATA']}/{name}.zip").extractall(name)
    return Path(name)


def classes_in(folder):
    return {kind.name: sorted(map(str, kind.iterdir())) for kind in sorted(folder.iterdir())}


def characters():
    return classes_in(unpacked("omniglot/images_evaluation") / "images_evaluation" / "Tengwar")


def some(classes, start, stop):
    return {name: files[start:stop] for name, files in classes.items()}


def joined(classes):
    return [file for files in classes.values() for file in files]


def answers(predictions):
    fields = ("label", "confidence", "score", "top", "region")
    return {field: [getattr(each, field) for each in predictions] for field in fields}


def saved(path, write):
    """The file as the recording tree wrote it."""
    if not Path(path).exists():
        write(path)
    return path


def labelling():
    for name, classes in [*((n, classes_in(unpacked(n))) for n in PHOTOS), ("ink", characters())]:
        model, later = model_named("omniglot" if name == "ink" else "dinov2-small"), (5, 15)
        queries = joined(some(classes, *later))
        for shot in (1, 5):
            classifier = Classifier.from_examples(some(classes, 0, shot), model)
            yield f"{name} {shot}", answers(classifier.predict(queries, top_k=3))
            yield f"{name} {shot} taught", answers(classifier.predict(queries, transductive=True))
        found = [answer for _, answer in classifier.stream(queries[::5], nearest=3)]
        yield f"{name} nearest", [each.nearest for each in found]
        strict = classifier.with_rejection(0.1)
        yield f"{name} rejection", strict.rejection._asdict()
        yield f"{name} rejected", [each.label for each in strict.predict(queries)]
        yield f"{name} check", dataclasses.asdict(classifier.check())
        yield f"{name} measure", measure(classifier, some(classes, *later))
        yield f"{name} suggest", suggest(queries, 8, classifier)
        edited = classifier.without_class(next(iter(classes))).with_examples(some(classes, 5, 6))
        yield f"{name} edited", answers(edited.predict(queries))
        loaded = Classifier.load(saved(f"{Path(name).name}.safetensors", strict.save))
        yield f"{name} loaded", answers(loaded.predict(queries))


def heads():
    classes = classes_in(unpacked("photos/steel"))
    for head in HEADS:
        classifier = Classifier.from_examples(some(classes, 0, 4), "dinov2-small", head=head)
        yield head, answers(classifier.predict(joined(some(classes, 4, 10))))
        yield f"{head} rejection", classifier.with_rejection(0.2).rejection._asdict()


def scenes():
    folder = unpacked("catalogue")
    classifier = Classifier.from_examples(folder / "examples", model_named("dinov2-small"))
    queries = [folder / "shelves", *joined(classes_in(folder / "examples"))[:3]]
    yield "found", answers([answer for _, answer in classifier.stream(queries, nearest=2)])
    loaded = Classifier.load(saved("catalogue.safetensors", classifier.save))
    yield "loaded", answers(loaded.predict(queries))
    yield "edited", answers(loaded.without_class(loaded.classes[0]).predict(queries))


def exporting():
    shelves = unpacked("catalogue")
    few = dict(list(classes_in(shelves / "examples").items())[:6])
    for name, examples, queries in [
        ("ink", some(characters(), 0, 3), joined(some(characters(), 3, 5))),
        ("scenes", few, joined(classes_in(shelves / "shelves"))[:18]),
    ]:
        classifier = Classifier.from_examples(examples)
        Path(f"{name}-today.onnx").unlink(missing_ok=True)
        classifier.export(f"{name}-today.onnx")
        yield name, answers(OnnxClassifier(f"{name}-today.onnx").predict(queries))
        yield f"{name} example", answers(OnnxClassifier(f"{name}-today.onnx").predict(joined(few)))
        earlier = OnnxClassifier(saved(f"{name}.onnx", classifier.export))
        yield f"{name} loaded", answers(earlier.predict(queries))


def inspection():
    for name in ("bottle", "tiles"):
        folder = unpacked(f"inspection/{name}")
        inspector = Inspector.from_examples(folder / "examples", model_named("dinov2-small"))
        queries = joined(classes_in(folder / "test"))[::4]
        yield f"{name} measure", measure_inspector(inspector, folder)
        loaded = Inspector.load(saved(f"{name}.safetensors", inspector.save))
        yield name, [each[1:3] for each in loaded.with_false_alarms(0.1).inspect(queries)]


def pairs():
    signatures = unpacked("signatures")

    def train(out):
        data = open_dataset(signatures, impostors="_forg")
        run_plan(plan("siamese", data, "verification", steps=40), out, episodes=20)

    faces, writers = classes_in(unpacked("photos/faces")), classes_in(signatures / "test")
    for name, classes, model in [
        ("faces", faces, model_named("dinov2-small")),
        ("relation", characters(), model_named("omniglot")),
        ("siamese", characters(), model_named("omniglot-siamese")),
        ("signatures", writers, model_named(saved("signatures-run", train))),
    ]:
        groups = list(classes.values())
        support = {str(number): files[:5] for number, files in enumerate(groups[8:16])}
        gallery = [file for files in groups[:8] for file in files[1:8]]
        queries = [files[0] for files in groups[:8]]
        listed = [(a, b, Path(a).parent == Path(b).parent) for a in queries for b in gallery]
        for kind, given in [("", {}), (" with support", {"support": support})]:
            yield f"{name}{kind} pairs", compare_pairs(listed, model, **given)
            yield f"{name}{kind} one", compare(queries[0], gallery[0], model, **given)
            yield f"{name}{kind} references", compare(queries[0], gallery[:5], model, **given)
            yield f"{name}{kind} search", search(queries, gallery, model, **given)
        yield f"{name} verify", verify(listed, model)
        rated = {"false_accepts": 0.2} | ({} if name == "signatures" else {"support": support})
        yield f"{name} false accepts", compare(queries[0], gallery[0], model, **rated)
    forged = open_dataset(signatures, impostors="_forg")
    yield "signatures evaluate", evaluate_dataset(model, forged, episodes=20)


def episodes():
    for name in ("omniglot", "omniglot-triplet"):
        data = open_dataset(unpacked("omniglot/images_evaluation") / "images_evaluation/Angelic")
        yield name, evaluate_dataset(model_named(name), data, episodes=50, retrieval=True)
    images = np.arange(40, dtype=np.uint8).reshape(-1, 1, 1, 1) * np.ones((1, 4, 4, 1), np.uint8)
    for impostors in (None, np.array([4, 0, 3, 3, 5])):
        bank = ImageBank(images, np.full(5, 5), np.zeros(5, int), impostors)
        drawn = sample_with_classes(jax.random.key(0), bank, EpisodeShape(3, 1, 2), orientations=4)
        yield f"sampled with {impostors}", [part.tolist() for part in jax.tree.leaves(drawn)]


def plans():
    sets = {
        "glyphs": open_dataset("glyphs"),
        "cifar": open_dataset(unpacked("cifar_fs_sample")),
        "signatures": open_dataset(unpacked("signatures"), impostors="_forg"),
    }
    requests = {
        "": {},
        " 20-way": {"way": 20, "shot": 1, "optimiser": "sgd", "width": 16},
        " from a model": {"init": model_named("omniglot-siamese")},
        " frozen": {"init": model_named("dinov2-small"), "freeze_backbone": True},
        " adapted": {"init": model_named("dinov2-small"), "adapter_rank": 4},
    }
    for method in METHODS:
        for recipe in RECIPES:
            for (name, data), (kind, given) in (
                (d, r) for d in sets.items() for r in requests.items()
            ):
                try:
                    made = plan(method, data, recipe, **given)
                    found = [" ".join(repr(made.method).split()), bool(made.init)]
                    found += map(vars, (made.recipe, made.task, made.preprocessing))
                except InputError:
                    found = "refused"
                yield f"{method} {recipe} on {name}{kind}", found


JOBS = [labelling, heads, scenes, exporting, inspection, pairs, episodes, plans]


def differences(old, new, place=""):
    """Each place where they differ, and by how much if both are numbers."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            yield from differences(old[key], new.get(key), f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for before, after in zip(old, new, strict=True):
            yield from differences(before, after, place)
    elif isinstance(old, float) and isinstance(new, float):
        if abs(old - new) > TOLERANCE:
            yield place, f"{old:.5f} to {new:.5f}"
    elif old != new:
        yield place, f"{old!r:.200} to {new!r:.200}"


def main(folder, *names):
    os.environ["FSL_JAX_TEST_DATA"] = str(Path(os.environ["FSL_JAX_TEST_DATA"]).resolve())
    Path(folder).mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    warnings.simplefilter("ignore")
    changed = 0
    for job in (job for job in JOBS if job.__name__ in names or not names):
        found, record = json.dumps(dict(job())), Path(f"{job.__name__}.json")
        if not record.exists():
            record.write_text(found)
            print(f"{job.__name__}: recorded", flush=True)
            continue
        by_place = {}
        for place, change in differences(json.loads(record.read_text()), json.loads(found)):
            by_place.setdefault(place, []).append(change)
        print(f"{job.__name__}: {len(by_place) or 'no'} answers differ", flush=True)
        for place, changes in by_place.items():
            print(f"  {place[1:]}: {len(changes)} value(s), such as {changes[0]}")
        changed += len(by_place)
    return int(changed > 0)


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
