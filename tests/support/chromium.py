"""The Chromium on PATH, or the one that CALLSHEET_CHROMIUM names, with no network of its own."""

import os
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

CHROMIUM = shutil.which(os.environ.get("CALLSHEET_CHROMIUM", "chromium"))
_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@asynccontextmanager
async def chromium():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=CHROMIUM, args=_FLAGS)
        try:
            yield browser
        finally:
            await browser.close()
