"""Fixtures for Chromium and the real Copilot CLI."""

import shutil

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from tests.support.environment import REPOSITORY, TIMEOUT_SECONDS
from tests.support.lab.fixtures import create_lab, require_bash_tool, require_tmux  # noqa: F401
from tests.support.prerequisites import skip_or_fail_in_ci

expect.set_options(timeout=TIMEOUT_SECONDS * 1000)


@pytest.fixture(scope="module")  # Playwright's event loop must be closed before an asyncio test starts
def browser():
    """Provide headless Chromium: the system's if there is one, else Playwright's."""
    with sync_playwright() as playwright:
        try:
            chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        except Error:
            skip_or_fail_in_ci("no Chromium; install one, or run `playwright install chromium`")
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """Provide a page that fails the test on a script error or a violation of the content security policy."""
    context = browser.new_context(viewport={"width": 1280, "height": 800})
    page = context.new_page()
    errors = []

    def record_policy_violation(message):
        if "Content Security" in message.text:
            errors.append(message.text)

    page.on("pageerror", lambda error: errors.append(str(error)))
    page.on("console", record_policy_violation)
    yield page
    context.close()
    assert not errors


@pytest.fixture
def find_axe_violations(page):
    """Provide a function that runs axe-core on `page`, and returns the serious and critical violations."""
    script_path = REPOSITORY / "node_modules/axe-core/axe.min.js"
    if not script_path.exists():
        pytest.skip("axe-core is not installed; `make test` installs it with npm")

    def find_violations():
        page.evaluate(script_path.read_text(encoding="utf-8"))
        return [
            (violation["id"], violation["nodes"][0]["html"], violation["nodes"][0]["failureSummary"])
            for violation in page.evaluate("axe.run({preload: false})")["violations"]
            if violation["impact"] in ("serious", "critical")
        ]

    return find_violations
