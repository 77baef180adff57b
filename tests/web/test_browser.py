"""The whole loop in Chromium, on the command as a user starts it."""

import itertools
import shutil
from contextlib import contextmanager

import psutil
import pytest
from playwright.sync_api import expect

from fsl_jax import Classifier
from tests.helpers import start, write_textures

pytestmark = pytest.mark.slow
MARKUP = '<img src=x onerror="document.title=1">'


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


def settle(page):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def press(page, key, answered):
    settle(page)
    shown = page.locator("#path").inner_text()
    page.keyboard.press(key)
    expect(page.locator("#answered")).to_contain_text(f"{answered} of ")
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return shown


def another_tab(page):
    other = page.context.new_page()
    other.goto(page.url)
    settle(other)
    return other


def hear_news(page):
    """A tab asks for news when it gets the focus."""
    with page.expect_response("**/state"):
        page.evaluate("dispatchEvent(new Event('focus'))")


def labels(saved):
    return [label for _, label, _ in saved()]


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
            expect(page.locator("#guess")).to_contain_text("Accept")
            offered = page.locator("#guess").inner_text()
            press(page, "Enter", count)
            assert offered.startswith(f"Accept {saved()[-1][1]}")
        expect(page.locator("#accuracy")).to_contain_text("%")
        settle(page)
    page.keyboard.press("Enter")
    expect(page.locator("#error")).to_contain_text("Not confirmed")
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
        expect(page.locator("#failure")).to_contain_text("9.png")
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
        for key in ("x", "Backspace"):
            page.keyboard.press(key)
        press(page, "2", 6)
        assert labels(saved)[2:] == ["trousers", "tro", "'007", "hat"]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("t shirt", ["t-shirt", "sweatshirt", "New class “t shirt”"]),
        ("T-Shirt.", ["t-shirt", "sweatshirt"]),
        ("cafe", ["café", "New class “cafe”"]),
    ],
)
def test_the_search_ignores_what_the_name_check_does(page, served, typed, offered):
    with served({0: "sweatshirt", 6: "t-shirt", 12: "café"}):
        page.keyboard.type(typed)
        expect(page.locator("#classes span")).to_have_text(offered)


def test_a_double_click_or_a_slow_save_gives_one_answer(page, served, saved, photos):
    with served(support=photos / "examples"):
        settle(page)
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
        expect(page.locator("#error")).to_contain_text("Not confirmed")
        while len(held) < 2:
            page.wait_for_timeout(50)
        held[1].continue_()
        expect(page.locator("#answered")).to_have_text("2 of 24")
        expect(page.locator("#error")).to_contain_text("so it was not saved")
        expect(page.locator("#name")).to_have_value("ha")
        assert len(saved()) == 2


def test_a_failed_save_keeps_the_image_and_says_why(page, served, tmp_path):
    with served({0: "a", 6: "b"}):
        settle(page)
        shown = page.locator("#path").inner_text()
        (tmp_path / "labels.csv").rename(tmp_path / "away.csv")
        page.keyboard.press("1")
        expect(page.locator("#error")).to_contain_text("moved or deleted")
        (tmp_path / "away.csv").rename(tmp_path / "labels.csv")
        assert press(page, "1", 3) == shown


def test_typed_text_stays_with_its_image_when_another_tab_answers_it(page, served, saved):
    with served({0: "dress", 6: "sweater"}):
        other = another_tab(page)
        other.keyboard.type("dre")
        first = press(page, "2", 3)
        expect(other.locator("#news")).to_contain_text("labelled sweater elsewhere")
        expect(other.locator("#path")).to_have_text(first)
        other.keyboard.press("Enter")
        expect(other.locator("#error")).to_contain_text("is labelled sweater")
        expect(other.locator("#guess")).to_have_text("Keep sweater")
        expect(other.locator("#path")).to_have_text(first)
        expect(other.locator("#name")).to_have_value("")
        assert labels(saved) == ["dress", "sweater", "sweater"]
        other.click("#insist")
        expect(other.locator("#status")).to_contain_text("as dress")
        page.keyboard.press("Control+z")
        expect(page.locator("#error")).to_contain_text("Not undone")
        assert labels(saved) == ["dress", "sweater", "dress"]


def test_keys_during_a_slow_save_are_not_lost_in_silence(page, served, saved):
    with served({0: "a", 6: "b"}):
        held = []
        page.route("**/change", lambda route: held.append(route), times=1)
        settle(page)
        first = page.locator("#path").inner_text()
        page.keyboard.press("1")
        page.keyboard.press("Control+z")
        page.keyboard.type("cross")
        page.keyboard.press("Enter")
        expect(page.locator("#status")).to_contain_text("Saving")
        held[0].continue_()
        expect(page.locator("#status")).to_contain_text("Undone")
        expect(page.locator("#error")).to_contain_text("so it was not saved")
        expect(page.locator("#name")).to_have_value("cross")
        assert press(page, "Enter", 3) == first and labels(saved) == ["a", "b", "cross"]


def test_the_page_says_when_a_new_name_takes_a_digit(page, served):
    with served({0: "a", 6: "b"}) as pile:
        settle(page)
        pile.answer({11: "2x"})
        page.keyboard.press("ArrowRight")
        expect(page.locator("#error")).to_contain_text("2 no longer gives b")


def test_an_undone_image_that_another_tab_has_answered_is_not_asked_again(page, served, saved):
    with served({0: "a", 6: "b"}) as pile:
        first, second = press(page, "1", 3), press(page, "1", 4)
        press(page, "Control+z", 3)
        press(page, "Control+z", 2)
        pile.answer({[file.name for file in pile.files].index(second): "b"})
        assert press(page, "1", 4) == first and page.locator("#path").inner_text() != second


def test_news_moves_neither_the_focus_nor_the_keys_nor_the_guess(page, served, saved):
    with served({0: "a", 6: "b"}) as pile:
        settle(page)
        offered = page.locator("#guess").inner_text()
        page.locator("#classes button").nth(1).focus()
        pile.rename("a", "c")
        hear_news(page)
        expect(page.locator("#news")).to_contain_text("classes have been changed")
        expect(page.locator("#classes button").nth(1)).to_be_focused()
        expect(page.locator("#guess")).to_have_text(offered)
        page.keyboard.press("1")
        expect(page.locator("#error")).to_contain_text("no class named a")
        press(page, "Enter", 3)
        assert labels(saved) == ["c", "b", "b"]


def test_enter_does_what_the_focused_control_says(page, served, saved):
    with served({0: "a", 6: "b"}):
        press(page, "1", 3)
        for control, answered in [("#undo", 2), ("#skip", 2)]:
            page.focus(control)
            for _ in range(2):
                press(page, "Enter", answered)
        expect(page.locator("#skip-count")).to_have_text("2")
        with page.expect_download():
            page.click("#export")
        press(page, "Enter", 3)


def test_quick_undos_take_back_each_act_on_any_layout(page, served, saved):
    with served({0: "a", 6: "b"}):
        first = press(page, "1", 3)
        press(page, "2", 4)
        skipped = press(page, "ArrowRight", 4)
        cyrillic = {"key": "я", "code": "KeyZ", "ctrlKey": True, "bubbles": True}
        page.dispatch_event("body", "keydown", cyrillic)
        expect(page.locator("#status")).to_contain_text("Undone: skipped")
        expect(page.locator("#path")).to_have_text(skipped)
        held = []
        page.route("**/change", lambda route: held.append(route), times=1)
        for _ in range(2):
            page.keyboard.press("Control+z")
        while not held:
            page.wait_for_timeout(50)
        held[0].continue_()
        expect(page.locator("#path")).to_have_text(first)
        assert labels(saved) == ["a", "b"]


def test_a_picture_that_failed_to_load_comes_back_and_is_not_answered_before(page, served, saved):
    with served({0: "a", 6: "b"}):
        settle(page)
        page.route("**/image/*", lambda route: route.abort())
        page.keyboard.press("1")
        expect(page.locator("#unloaded")).to_be_visible()
        page.keyboard.press("2")
        page.unroute("**/image/*")
        press(page, "1", 4)
        assert labels(saved) == ["a", "b", "a", "a"]


def test_equal_pictures_with_two_labels_are_asked_about(page, served, saved, tmp_path):
    pool = write_textures(tmp_path / "pool", "a", 3)
    shutil.copy(pool / "a" / "0.png", pool / "a" / "copy.png")
    with served({0: "hat", 3: "cap"}, pool=pool):
        expect(page.locator("#question")).to_contain_text("same picture")
        page.locator("#verdicts button", has_text="cap").click()
        expect(page.locator("#question")).to_be_hidden()
        assert labels(saved) == ["cap", "cap"]


def test_checking_a_class_keeps_its_place_through_a_rename_and_an_undo(page, served):
    with served({number: "abcd"[number // 6] for number in (0, 1, 6, 7, 12, 18)}):
        page.click("#show-class")
        page.select_option("#shown-class", label="b")
        settle(page)
        page.locator("#members .card").last.click()
        for key in ("F2", "Tab", "z", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("#shown-class")).to_have_value('"z"')
        page.keyboard.press("Control+z")
        expect(page.locator("#shown-class")).to_have_value('"b"')
        expect(page.locator("#range")).to_contain_text("1 selected")
        settle(page)
        page.keyboard.press("1")
        expect(page.locator("#range")).not_to_contain_text("selected")


def test_classes_are_renamed_merged_and_removed_from_the_keyboard(page, served, saved):
    with served({0: "hta", 6: "cap", 12: "bag"}):
        for old, new in [("hta", "hat"), ("cap", "bag")]:
            settle(page)
            page.keyboard.type(old)
            for key in ("F2", "Tab", *new, "Enter"):
                page.keyboard.press(key)
            expect(page.locator("#status")).to_contain_text(new)
            page.keyboard.press("Escape")
        assert labels(saved) == ["hat", "bag", "bag"]
        expect(page.locator("#classes kbd")).to_have_text(["1", "3"])
        settle(page)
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
    assert labels(saved) == ["b"] * 5 + ["a"] * offered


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
        settle(page)
        page.get_by_text(names[87]).last.click()
        expect(page.locator("#answered")).to_have_text("101 of 103")
        for part in ("#picture", "#status", "#accept", "#none"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert saved()[-1][1] == names[87]
