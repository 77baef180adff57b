"""The labelling page and the reports, in Chromium."""

import csv
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from fsl_jax import Classifier
from fsl_jax.labelling import Pile
from fsl_jax.web.server import serving
from fsl_jax.web.work import Work


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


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
