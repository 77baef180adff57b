"""Two clients and a spreadsheet act at random, and the labels file must match a plain dict."""

import csv
import random
import shutil
import uuid

import pytest

from fsl_jax.labelling import Pile
from fsl_jax.web.app import make_app
from fsl_jax.web.work import Work

NAMES, IMAGES = ["cat", "dog", "007", "=1-2", ""], 6


class Tab:
    """It sees the answers only when it looks, and keeps its own steps."""

    def __init__(self, client):
        self.client, self.seen, self.steps = client, {}, []

    def send(self, request, twice):
        request = request | {"id": uuid.uuid4().hex}
        replies = [self.client.post("/s/change", json=request) for _ in range(1 + twice)]
        assert {(r.status_code, str(r.json.get("changed"))) for r in replies[1:]} <= {
            (replies[0].status_code, str(replies[0].json.get("changed")))
        }
        assert replies[0].status_code in (200, 409), replies[0].json
        return replies[0].json.get("changed")

    def answer(self, truth, labels, seen, twice):
        answers = [{"number": n, "label": labels[n], "seen": seen.get(n)} for n in labels]
        changed = self.send({"answers": answers, "create": True}, twice)
        assert (changed is not None) == all(truth.get(n) == seen.get(n) for n in labels)
        if changed:
            assert {c["number"]: c["before"] for c in changed} == {n: truth.get(n) for n in labels}
            truth |= labels
        return changed


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def edit(path, rng, truth, notes):
    """A spreadsheet changes one label and adds a note, in a column of its own."""
    rows = read(path)
    row, label = rng.choice(rows), rng.choice(["cat", "bird"])
    row |= {"label": label, "My note": f"note {rng.random()}"}
    truth[number_of(row)], notes[number_of(row)] = label, row["My note"]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(row))
        writer.writeheader()
        writer.writerows(rng.sample(rows, len(rows)))


def number_of(row):
    return int(row["path"].removeprefix("pool/").removesuffix(".png"))


@pytest.mark.parametrize("seed", range(3))
def test_answers_undos_renames_and_edits(backbone, photos, tmp_path, seed):
    (tmp_path / "pool").mkdir()
    for number, file in enumerate(sorted(photos.glob("new/*/*"))[:IMAGES]):
        shutil.copy(file, tmp_path / "pool" / f"{number}.png")
    rng, path, truth, notes = random.Random(seed), tmp_path / "labels.csv", {}, {}
    with Pile(tmp_path / "pool", path, model=backbone, patient=False) as pile:
        app = make_app(Work(pile=pile, secret="s"))
        tabs, refused = [Tab(app.test_client()) for _ in range(2)], 0
        for _ in range(80):
            tab, twice = rng.choice(tabs), rng.random() < 0.3
            action = rng.choices(["answer", "look", "undo", "rename", "edit"], [5, 3, 2, 1, 1])[0]
            classes = sorted(set(filter(None, truth.values())))
            if action == "answer":
                labels = dict.fromkeys(
                    rng.sample(range(IMAGES), rng.randint(1, 2)), rng.choice(NAMES)
                )
                changed = tab.answer(truth, labels, tab.seen, twice)
                tab.steps += [changed] if changed else []
                refused += not changed
            elif action == "look":
                states = (tab.client.get(f"/s/state?image={n}").json for n in range(IMAGES))
                tab.seen = {n: state["current"]["answer"] for n, state in enumerate(states)}
                assert tab.seen == {n: truth.get(n) for n in range(IMAGES)}
            elif action == "undo" and tab.steps:
                step = tab.steps.pop()
                before, after = (
                    {c["number"]: c[side] for c in step} for side in ("before", "after")
                )
                tab.answer(truth, before, after, twice)
            elif action == "rename" and classes:
                old, new = rng.choice(classes), rng.choice([*NAMES[:-1], None])
                members = [number for number in truth if truth[number] == old]
                merge = new in classes and new != old
                request = {"rename": old, "to": new, "seen": len(members), "merge": merge}
                tab.steps.append(tab.send(request, twice))
                truth |= dict.fromkeys(members, new)
            elif action == "edit" and path.exists() and read(path):
                edit(path, rng, truth, notes)
            rows = read(path) if path.exists() else []
            answered = [row for row in rows if row["label"] or row["labelled_by"] == "user"]
            found = {number_of(row): row["label"].removeprefix("'") for row in answered}
            assert found == {n: label for n, label in truth.items() if label is not None}
            assert {number_of(row): row["My note"] for row in rows if row.get("My note")} == notes
    assert refused
