"""The whole loop in Chromium, on the command as a user starts it."""

import csv
import itertools
import shutil
from contextlib import contextmanager

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from fsl_jax import Classifier
from fsl_jax.labelling import Pile
from fsl_jax.web.server import serving
from fsl_jax.web.work import Work
from tests.helpers import start, write_textures

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")]
MARKUP = '<img src=x onerror="document.title=1">'
TO_LOOK_MS = 450  # the page ignores an answer that comes sooner after it has changed by itself


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    context, problems = browser.new_context(viewport={"width": 1366, "height": 650}), []
    local = ("http://127.0.0.1:", "file:", "data:")
    context.on("weberror", lambda error: problems.append(error.error))
    context.on("request", lambda r: r.url.startswith(local) or problems.append(r.url))
    yield context.new_page()
    context.close()
    assert problems == []


@pytest.fixture
def running(page, backbone, photos, tmp_path):
    @contextmanager
    def running(pool=photos / "new"):
        command = ["-m", "fsl_jax", "label", pool, "--model", backbone]
        process = start(*command, cwd=tmp_path, BROWSER="sh -c 'sleep 20' %s", DISPLAY=":9")
        try:
            page.goto(process.stdout.readline())
            yield process
        finally:
            process.kill()  # as kill -9
            process.wait()

    return running


@pytest.fixture
def served(page, backbone, photos, tmp_path):
    """In this process, which is quicker. It gives the pile."""

    @contextmanager
    def served(answers=None, support=None, pool=photos / "new"):
        classifier = support and Classifier.from_examples(support, backbone)
        with Pile(pool, tmp_path / "labels.csv", classifier, model=backbone) as pile:
            if answers:
                pile.answer(answers)
            with serving(Work(pile=pile, labels="labels.csv")) as address:
                page.goto(address)
                expect(page.locator("#path")).to_contain_text("png")
                yield pile

    return served


@pytest.fixture
def saved(tmp_path):
    def saved(path=tmp_path / "labels.csv"):
        with path.open(encoding="utf-8-sig") as file:
            rows = list(csv.DictReader(file))
        return [(row["path"].split("/")[-2], row["label"], row["labelled_by"]) for row in rows]

    return saved


def settle(page):
    page.wait_for_timeout(TO_LOOK_MS)
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def press(page, key, answered):
    settle(page)
    shown = page.locator("#path").inner_text()
    page.keyboard.press(key)
    expect(page.locator("#answered")).to_contain_text(f"{answered} of ")
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return shown


def test_from_no_labels_to_an_export_across_a_kill(page, running, saved):
    with running() as process:
        expect(page.locator("#path")).to_contain_text("png")
        connections = psutil.Process(process.pid).net_connections()
        assert {each.laddr.ip for each in connections if not each.raddr} == {"127.0.0.1"}
        expect(page.locator("#accuracy")).to_have_text("unknown")
        names = {}
        for count, name in enumerate([MARKUP, "second", "third", "fourth"], 1):
            page.keyboard.type(name)
            names[press(page, "Enter", count).split("/")[-2]] = name
        assert len(names) == 4 and page.title() == "fsl-jax label"
        expect(page.locator("#classes span").first).to_have_text(MARKUP)
        for key, label in [("2", "second"), ("-", "")]:
            assert (press(page, key, 5).split("/")[-2], label, "user") == saved()[-1]
            press(page, "Control+z", 4)
        for count in range(5, 10):
            settle(page)
            offered = page.locator("#guess").inner_text()
            press(page, "Enter", count)
            assert offered.startswith(f"Accept {saved()[-1][1]}")
        expect(page.locator("#accuracy")).to_contain_text("%")
        settle(page)
    page.keyboard.press("Enter")
    expect(page.locator("#error")).to_contain_text("Not saved")
    assert len(saved()) == 9

    with running():
        expect(page.locator("#answered")).to_have_text("9 of 24")
        with page.expect_download() as download:
            page.click("#export")
        rows = saved(download.value.path())
    assert sorted(by for *_, by in rows) == ["model"] * 15 + ["user"] * 9
    assert sum(label == names[truth] for truth, label, _ in rows) >= 16


def test_a_damaged_photo_is_named_on_the_page(page, running, tmp_path):
    (write_textures(tmp_path / "pool", "a", 2) / "a" / "9.png").write_text("cut short")
    with running(tmp_path / "pool") as process:
        expect(page.locator("#error")).to_contain_text("9.png")
        assert process.wait(30) == 2


def test_typing_finds_a_class_and_never_runs_a_command(page, served, saved):
    with served({0: "trousers", 6: "hat"}):
        page.keyboard.type("blazers x")
        assert len(saved()) == 2
        expect(page.locator("#guess")).to_have_text("New class blazers x")
        page.keyboard.press("Escape")
        page.keyboard.type("tro")
        press(page, "Enter", 3)
        page.keyboard.type("tro")
        page.keyboard.press("ArrowDown")
        press(page, "Enter", 4)
        page.keyboard.type("/007")
        press(page, "Enter", 5)
        assert [label for _, label, _ in saved()[2:]] == ["trousers", "tro", "'007"]


def test_a_double_click_or_a_slow_save_gives_one_answer(page, served, saved, photos):
    with served(support=photos / "examples"):
        button = page.locator("#classes button").first
        button.hover()
        for count in (1, 2):
            page.mouse.down(click_count=count)
            page.mouse.up(click_count=count)
            page.wait_for_timeout(250)
        assert len(saved()) == 1

        held = []
        page.route("**/change", lambda route: held.append(route))
        settle(page)
        for key in ("Enter", "Enter", "2", "h", "a"):
            page.keyboard.press(key)
        page.wait_for_timeout(200)
        (route,) = held
        route.fetch()  # it is saved, but the reply is lost, so the page sends it again
        route.abort()
        page.wait_for_timeout(200)
        held[1].continue_()
        expect(page.locator("#answered")).to_have_text("2 of 24")
        expect(page.locator("#name")).to_have_value("ha")
        assert len(saved()) == 2


def test_a_failed_save_keeps_the_image_and_says_why(page, served, tmp_path):
    with served({0: "a", 6: "b"}):
        shown = page.locator("#path").inner_text()
        (tmp_path / "labels.csv").rename(tmp_path / "away.csv")
        page.keyboard.press("1")
        expect(page.locator("#error")).to_contain_text("moved or deleted")
        (tmp_path / "away.csv").rename(tmp_path / "labels.csv")
        assert press(page, "1", 3) == shown


def test_two_tabs_neither_overwrite_nor_undo_each_other(page, served, saved):
    with served({0: "a", 6: "b"}):
        older = page.context.new_page()
        older.goto(page.url)
        expect(older.locator("#path")).to_have_text(page.locator("#path").inner_text())
        older.route("**/state*", lambda route: route.abort())  # asleep, so it hears no news
        first = press(page, "2", 3)
        older.keyboard.press("1")
        expect(older.locator("#error")).to_contain_text("another answer")
        older.unroute("**/state*")
        expect(older.locator("#path")).not_to_have_text(first)
        press(older, "1", 4)
        expect(page.locator("#answered")).to_have_text("4 of 24")
        second = press(page, "2", 5)

        press(page, "Control+z", 4)
        press(page, "Control+z", 3)
        expect(page.locator("#status")).to_have_text(f"Undone: {first.split('/')[-1]} as b")
        assert [label for _, label, _ in saved()] == ["a", "b", "a"]
        press(page, "Control+Shift+z", 4)
        press(page, "Control+z", 3)
        assert press(page, "1", 4) == first and page.locator("#path").inner_text() == second


def test_classes_are_renamed_merged_and_removed_from_the_keyboard(page, served, saved):
    with served({0: "hta", 6: "cap", 12: "bag"}):
        for old, new in [("hta", "hat"), ("cap", "bag")]:
            settle(page)
            page.keyboard.type(old)
            for key in ("F2", "Tab", *new, "Enter"):
                page.keyboard.press(key)
            expect(page.locator("#status")).to_contain_text(new)
            page.keyboard.press("Escape")
        assert [label for _, label, _ in saved()] == ["hat", "bag", "bag"]
        expect(page.locator("#classes kbd")).to_have_text(["1", "3"])
        page.keyboard.type("bag")
        for key in ("F2", "Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#answered")).to_have_text("1 of 24")
        page.keyboard.press("Escape")
        press(page, "Control+z", 3)


def test_skipped_images_are_listed_and_the_end_offers_the_next_step(page, served, tmp_path):
    with served({number: "abcd"[number // 6] for number in range(22)}):
        for count in (1, 2):
            settle(page)
            page.keyboard.press("ArrowRight")
            expect(page.locator("#skip-count")).to_have_text(str(count))
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(tmp_path / "saved.safetensors")
        assert Classifier.load(tmp_path / "saved.safetensors").classes == tuple("abcd")
        page.click("#review-skipped")
        expect(page.locator("#members .card")).to_have_count(2)
        page.keyboard.press("Control+a")
        press(page, "-", 24)
        expect(page.locator("#none-count")).to_have_text("2 + 0")


def test_a_selection_takes_ranges_and_survives_paging_and_a_reload(page, served, saved, tmp_path):
    pool = write_textures(tmp_path / "pool", "a", 70)
    with served(support=write_textures(tmp_path / "examples", "ab", 3, first=70), pool=pool):
        page.click("#show-class")
        page.locator("#members .card").nth(1).click()
        page.locator("#members .card").nth(4).click(modifiers=["Shift"])
        page.click("#later")
        expect(page.locator("#range")).to_contain_text("61–")
        page.locator("#members .card").first.click()
        page.reload()
        expect(page.locator("#range")).to_contain_text("5 selected")
        press(page, "2", 5)
        expect(page.locator("#guess")).to_contain_text("Accept the")
        settle(page)
        offered = int(page.locator("#guess").inner_text().split()[2])
        page.dblclick("#accept", delay=150)
        settle(page)
    assert [label for _, label, _ in saved()] == ["b"] * 5 + ["a"] * offered


@pytest.mark.parametrize(("width", "height"), [(1366, 650), (375, 667), (667, 375)])
def test_a_hundred_classes_stay_readable_with_the_picture_in_view(
    page, served, saved, tmp_path, width, height
):
    page.set_viewport_size({"width": width, "height": height})
    names = {n: f"a long name that differs only at its very end {n:03}" for n in range(100)}
    with served(names, pool=write_textures(tmp_path / "pool", "a", 103)):
        boxes = page.eval_on_selector_all(
            "#classes button",
            "all => all.map(b => [b.offsetTop, b.offsetHeight, b.scrollHeight, b.clientHeight])",
        )
        rows = sorted({(top, top + tall) for top, tall, _, _ in boxes})
        assert all(above[1] <= below[0] for above, below in itertools.pairwise(rows))
        assert all(content <= room for *_, content, room in boxes)
        assert page.locator("#classes").bounding_box()["height"] > 100
        page.get_by_text(names[87]).last.click()
        expect(page.locator("#answered")).to_have_text("101 of 103")
        for part in ("#picture", "#status", "#accept", "#none"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert saved()[-1][1] == names[87]


def test_the_report_is_compact_and_fits_a_phone(page, cli, backbone, photos, tmp_path):
    job = ["predict", "--support", photos / "examples", photos / "new", "--model", backbone]
    cli(*job, "--report", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollHeight") < 1600
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
