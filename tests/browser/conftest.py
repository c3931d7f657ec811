import os
from contextlib import ExitStack

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.support.chromium import CHROMIUM, chromium
from tests.support.server import Served

expect.set_options(timeout=15_000)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("There is no chromium on PATH.")
    async with chromium() as launched:
        yield launched


@pytest.fixture
def serve(stage):
    with ExitStack() as servers:
        yield lambda plan, **config: servers.enter_context(
            Served(stage, stage.file(plan), config=config)
        )


@pytest.fixture
def complaints():
    """All that the browser's console reports, breaches of the content security policy included."""
    return []


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, serve, complaints):
    """It takes `serve`, so that it is closed before its server is."""
    page = await browser.new_page()
    page.on("console", lambda m: m.type in ("error", "warning") and complaints.append(m.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    yield page
    await page.close()
    assert complaints == []
