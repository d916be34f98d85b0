"""Launches the system's Chromium through Playwright."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright


@contextmanager
def launch_chromium():
    """Yield a headless browser. If none is installed, skip the test, or fail it in CI."""
    if not (
        executable := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    ):
        assert not os.environ.get("CI"), "CI must have Chromium"
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=executable) as browser:
        yield browser
