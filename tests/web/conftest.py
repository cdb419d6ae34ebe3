import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from lanemem import Project
from support import ROOT, skip_without
from web_support import Site

expect.set_options(timeout=30_000)


# For one module, since Playwright keeps an event loop running in the tests' thread.
@pytest.fixture(scope="module")
def browser():
    names = (str(ROOT / ".tools/bin/chromium"), "chromium", "chromium-browser", "google-chrome")
    found = next(filter(None, map(shutil.which, names)), None)
    if found is None:
        skip_without("the page's tests need Chromium. Install it, or put it on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """Open a path of a site in a new window. No script of the page may fail, or be refused."""
    pages, errors = [], []

    def open_page(site, path="/", **options):
        page = browser.new_page(**options)
        pages.append(page)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda said: "Security Policy" in said.text and errors.append(said.text))
        page.goto(site.link(path))
        return page

    yield open_page
    for page in pages:
        page.close()
    assert errors == []


@pytest.fixture
def site(repository):
    sites = []

    def start(control=False):
        sites.append(Site(control))
        return sites[-1]

    yield start
    for one in sites:
        one.close()


@pytest.fixture
def start(repository, tmp_path, monkeypatch):
    """Start a run of a plan, in which each feature has one attempt."""
    monkeypatch.setenv("OUT", str(tmp_path))
    with Project() as project:

        def start_run(plan, command, **options):
            (tmp_path / "plan.toml").write_text(plan)
            return project.start(plan=tmp_path / "plan.toml", command=command, max_attempts=1, **options)

        yield start_run
