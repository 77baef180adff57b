"""Two tabs act at random in Chromium, and the labels file must match a plain dict."""

import csv
import random
from collections import Counter

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow
NAMES = ["dress", "sweater", "hat", "café", "007"]
ACTS = {"type": 4, "enter": 6, "key": 2, "skip": 1, "undo": 3, "rename": 1, "news": 4, "escape": 1}
SCREEN = """() => ({
    image: document.getElementById("current").hidden ? null : path.textContent,
    enter: guess.textContent,
    keys: [...classes.children].map((button) => [...button.children].map((c) => c.textContent)),
    isRefused: !insist.hidden,
    typed: document.getElementById("name").value,
})"""


class Tab:
    """What an act should do is worked out from the screen alone, as the user would."""

    def __init__(self, page, rng, truth, seen):
        self.page, self.rng, self.truth, self.seen, self.history = page, rng, truth, seen, []
        self.shown_label = None  # the other tab's, on a picture that stays after a refusal
        page.route("**/change", self.unreliably)

    def unreliably(self, route):
        fate = self.rng.choices(["request lost", "reply lost", "sound"], [1, 2, 9])[0]
        self.seen[fate] += 1
        if fate == "reply lost":
            route.fetch()
        route.continue_() if fate == "sound" else route.abort()

    def screen(self):
        expect(self.page.locator("body")).to_have_attribute("aria-busy", "false")
        found = self.page.evaluate(SCREEN)
        if not found["typed"]:
            self.shown_label = found["enter"].partition("Keep ")[2] or None
        return found | {"image": found["image"] and "/".join(found["image"].split("/")[-2:])}

    def change(self, labels):
        self.history.append(({image: self.truth.get(image) for image in labels}, labels))
        self.truth |= labels

    def answer(self, key, label, is_new=False):
        image = self.screen()["image"]
        self.page.keyboard.press(key)
        is_current = self.truth.get(image) == self.shown_label
        is_valid = is_current and (is_new or label in self.truth.values())
        self.seen["answered" if is_valid else "refused"] += 1
        if is_valid:
            self.change({image: label})

    def type(self, screen):
        if not screen["typed"]:
            self.page.keyboard.type("/" + self.rng.choice(NAMES)[: self.rng.choice([3, 9])])

    def enter(self, screen):
        if screen["enter"].startswith("Keep "):
            self.page.keyboard.press("Enter")
        for start in ("New class ", "Label as ", "Accept "):
            if screen["enter"].startswith(start):
                label = screen["enter"].removeprefix(start).partition(" (")[0]
                self.answer("Enter", label, start == "New class ")

    def key(self, screen):
        if not screen["typed"] and (keys := [each[:2] for each in screen["keys"] if each[0]]):
            self.answer(*self.rng.choice(keys))

    def skip(self, screen):
        if not screen["typed"]:
            self.page.keyboard.press("ArrowRight")
            if not self.shown_label:
                self.change({})

    def undo(self, screen):
        if screen["typed"] or not self.history:
            return
        self.page.keyboard.press("Control+z")
        if screen["isRefused"]:  # the undo was meant for that answer
            return
        before, after = self.history.pop()
        if all(self.truth.get(image) == label for image, label in after.items()):
            self.truth |= before
            self.seen["undone"] += 1

    def rename(self, screen):
        if screen["typed"]:
            return
        old = self.rng.choice([name for _, name, _ in screen["keys"]])
        new = self.rng.choice([name for name in NAMES if name != old])
        self.page.keyboard.press("F2")
        self.page.select_option("#edited", old)
        self.page.fill("#new-name", new)
        count = int(self.page.inner_text("#remove").split()[3])
        is_merge = self.page.inner_text("#rename").startswith("Merge")
        self.page.keyboard.press("Enter")
        members = [image for image, label in self.truth.items() if label == old]
        if len(members) == count and is_merge == (new in self.truth.values()):
            self.change(dict.fromkeys(members, new))
            self.seen["renamed"] += 1

    def news(self, screen):
        with self.page.expect_response("**/state"):
            self.page.evaluate("dispatchEvent(new Event('focus'))")
        after = self.screen()
        assert (after["image"], after["typed"]) == (screen["image"], screen["typed"])
        assert [each[:2] for each in after["keys"]] == [each[:2] for each in screen["keys"]]
        assert screen["enter"] in (after["enter"], "Name its class")

    def escape(self, screen):
        self.page.keyboard.press("Escape")


@pytest.mark.parametrize("seed", range(2))
def test_every_saved_answer_was_given_for_its_image_and_none_is_lost(page, served, tmp_path, seed):
    def saved():
        with (tmp_path / "labels.csv").open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        return {"/".join(r["path"].split("/")[-2:]): r["label"].removeprefix("'") for r in rows}

    with served({0: "dress", 6: "sweater"}):
        other, rng, truth, seen = page.context.new_page(), random.Random(seed), saved(), Counter()
        other.goto(page.url)
        tabs = [Tab(each, rng, truth, seen) for each in (page, other)]
        for _ in range(80):
            tab, (act,) = rng.choice(tabs), rng.choices(list(ACTS), list(ACTS.values()))
            if (screen := tab.screen())["image"] or act in ("undo", "escape"):
                getattr(tab, act)(screen)
            tab.screen()
            assert saved() == {image: label for image, label in truth.items() if label}, act
    assert all(seen[each] for each in ("answered", "refused", "undone", "renamed", "reply lost"))
