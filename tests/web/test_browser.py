"""The whole loop in Chromium, on the command as a user starts it."""

import csv
import shutil
from contextlib import contextmanager

import psutil
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import start

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")]
MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture
def page():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page()
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request",
            lambda r: (
                r.url.startswith(("http://127.0.0.1:", "file:", "data:")) or problems.append(r.url)
            ),
        )
        yield page
        assert problems == []


@pytest.fixture
def running(page, backbone, photos, tmp_path):
    @contextmanager
    def running(*flags):
        command = ["-m", "fsl_jax", "label", photos / "new", "--model", backbone, "--no-browser"]
        process = start(*command, *flags, cwd=tmp_path)
        try:
            page.goto(process.stdout.readline())
            expect(page.locator("#path")).to_contain_text("png")
            yield process
        finally:
            process.kill()  # as kill -9
            process.communicate()

    return running


def saved(path):
    with path.open(encoding="utf-8-sig") as file:
        return [
            (row["path"].split("/")[-2], row["label"], row["labelled_by"])
            for row in csv.DictReader(file)
        ]


def press(page, key, answered):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    shown = page.locator("#path").inner_text().split("/")[-2]
    page.keyboard.press(key)
    expect(page.locator("#answered")).to_have_text(f"{answered} of 24")
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    return shown


def test_from_no_labels_to_an_export_across_a_kill(page, running, tmp_path):
    table = tmp_path / "labels.csv"
    with running() as process:
        listening = [
            c.laddr.ip for c in psutil.Process(process.pid).net_connections() if not c.raddr
        ]
        assert set(listening) == {"127.0.0.1"}
        expect(page.locator("#accuracy")).to_have_text("unknown")
        names = {}
        for count, name in enumerate([MARKUP, "second", "third", "fourth"], 1):
            page.keyboard.press("n")
            page.keyboard.type(name)
            names[press(page, "Enter", count)] = name
        assert len(names) == 4 and page.title() == "fsl-jax label"
        expect(page.locator("#classes span").first).to_have_text(MARKUP)
        for key, label in [("2", "second"), ("x", "")]:
            assert (press(page, key, 5), label, "user") == saved(table)[-1]
            press(page, "z", 4)
        for count in range(5, 10):
            offered = page.locator("#guess").inner_text()
            press(page, "Enter", count)
            assert offered.startswith(f"Accept {saved(table)[-1][1]}")
        expect(page.locator("#accuracy")).to_contain_text("%")
    page.keyboard.press("Enter")
    expect(page.locator("#error")).to_contain_text("Not saved")
    assert len(saved(table)) == 9

    with running():
        expect(page.locator("#answered")).to_have_text("9 of 24")
        with page.expect_download() as download:
            page.click("#export")
        rows = saved(download.value.path())
    assert sorted(by for *_, by in rows) == ["model"] * 15 + ["user"] * 9
    assert sum(label == names[truth] for truth, label, _ in rows) >= 16


def test_a_class_is_checked_at_once_on_a_phone(page, running, photos, tmp_path):
    page.set_viewport_size({"width": 375, "height": 700})
    with running("--support", photos / "examples"):
        page.click("#show-class")
        expect(page.locator("#members .card")).to_have_count(6)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        page.locator("#members .card").first.click()
        page.click("#accept")
        expect(page.locator("#guess")).to_have_text("Accept the 0 not selected")
        page.locator("#classes button").nth(3).click()
        expect(page.locator("#answered")).to_have_text("6 of 24")
    assert saved(tmp_path / "labels.csv") == [("a", "a", "user")] * 5 + [("a", "d", "user")]


def test_the_report_is_compact_and_fits_a_phone(page, cli, backbone, photos, tmp_path):
    job = ["predict", "--support", photos / "examples", photos / "new", "--model", backbone]
    cli(*job, "--report", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollHeight") < 1600
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
