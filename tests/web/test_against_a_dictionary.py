"""Two clients and a spreadsheet act at random, and the labels file must match a plain dict."""

import csv
import random
import shutil

import pytest

from fsl_jax.labelling import Pile, labels_file
from fsl_jax.web.app import make_app
from fsl_jax.web.work import Work

NAMES, IMAGES = ["cat", "dog", "007", "=1-2", ""], 6
ACTIONS = {"answer": 5, "look": 3, "undo": 2, "rename": 1, "open": 1, "save": 2}


class Tab:
    """It sees the answers only when it looks, and keeps its own history."""

    def __init__(self, client, name):
        self.client, self.seen, self.history, self.acts = client, {}, [], 0
        self.view = {"tab": name, "watched": list(range(IMAGES))}

    def send(self, act, twice):
        self.acts += 1
        request = self.view | {"id": self.acts, "act": act}
        replies = [self.client.post("/s/change", json=request) for _ in range(1 + twice)]
        assert {reply.status_code for reply in replies} in ({200}, {409}), replies[0].json
        return replies[0].status_code == 200

    def look(self):
        watched = self.client.post("/s/state", json=self.view).json["state"]["watched"]
        self.seen = {int(number): entry["answer"] for number, entry in watched.items()}

    def note(self, truth, labels):
        self.history.append(({number: truth.get(number) for number in labels}, labels))
        truth |= labels


class Spreadsheet:
    """It keeps the rows that it has opened, and may save them long after, and more than once."""

    def __init__(self, path, truth):
        self.path, self.rows, self.saw = path, read(path), dict(truth)

    def save_a_change(self, rng, truth):
        row, label = rng.choice(self.rows), rng.choice(["cat", "bird"])
        number, row["label"] = number_of(row), label
        if truth.get(number) == self.saw.get(number):
            truth[number] = label
        self.saw[number] = label
        with self.path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(row))
            writer.writeheader()
            writer.writerows(rng.sample(self.rows, len(self.rows)))


def read(path):
    if not path.exists():
        return []
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def number_of(row):
    return int(row["path"].removeprefix("pool/").removesuffix(".png"))


@pytest.mark.filterwarnings("ignore::fsl_jax.FewShotWarning")
@pytest.mark.parametrize("seed", range(3))
def test_answers_undos_renames_and_edits(backbone, photos, tmp_path, seed, monkeypatch):
    monkeypatch.setattr(labels_file, "SETTLING_SECONDS", 0)
    (tmp_path / "pool").mkdir()
    for number, file in enumerate(sorted(photos.glob("new/*/*"))[:IMAGES]):
        shutil.copy(file, tmp_path / "pool" / f"{number}.png")
    rng, path, truth, sheet = random.Random(seed), tmp_path / "labels.csv", {}, None
    with Pile(tmp_path / "pool", path, model=backbone, patient=False) as pile:
        app = make_app(Work(pile=pile, secret="s"))
        tabs, refused = [Tab(app.test_client(), name) for name in "AB"], 0
        for _ in range(100):
            tab, twice = rng.choice(tabs), rng.random() < 0.3
            (action,) = rng.choices(list(ACTIONS), list(ACTIONS.values()))
            classes = sorted(set(filter(None, truth.values())))
            if action == "answer":
                numbers, label = rng.sample(range(IMAGES), rng.randint(1, 2)), rng.choice(NAMES)
                answers = [{"number": n, "label": label, "seen": tab.seen.get(n)} for n in numbers]
                is_saved = tab.send({"kind": "answer", "answers": answers, "create": True}, twice)
                assert is_saved == all(truth.get(n) == tab.seen.get(n) for n in numbers)
                refused += not is_saved
                if is_saved:
                    tab.note(truth, dict.fromkeys(numbers, label))
            elif action == "look":
                tab.look()
                assert tab.seen == {n: truth.get(n) for n in range(IMAGES)}
            elif action == "undo" and tab.history:
                before, after = tab.history.pop()
                is_undone = tab.send({"kind": "undo"}, twice)
                assert is_undone == all(truth.get(n) == label for n, label in after.items())
                truth |= before if is_undone else {}
            elif action == "rename" and classes:
                old, new = rng.choice(classes), rng.choice([*NAMES[:-1], None])
                members = [number for number in truth if truth[number] == old]
                act = {"kind": "rename", "label": old, "to": new, "seen": len(members)}
                assert tab.send(act | {"merge": new in classes and new != old}, twice)
                tab.note(truth, dict.fromkeys(members, new))
            elif action == "open" and read(path):
                sheet = Spreadsheet(path, truth)
            elif action == "save" and sheet:
                sheet.save_a_change(rng, truth)
                pile.refresh()
            found = {number_of(row): row["label"].removeprefix("'") for row in read(path)}
            assert found == {n: label for n, label in truth.items() if label is not None}
    assert refused and any("put back" in notice for notice in pile.notices)
