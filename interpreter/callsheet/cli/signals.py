"""Ctrl-C and SIGTERM cancel a command's task, so that it stops its run and its MCP servers."""

import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import TypeVar

import click

T = TypeVar("T")
CANCELLED = 130


@contextmanager
def handling(number: int, handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, before)


async def until_terminated(work: Awaitable[T]) -> T:
    """asyncio does the same for Ctrl-C. A second SIGTERM ends the process at once."""
    import asyncio

    task = asyncio.current_task()
    assert task

    def terminate(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        task.get_loop().call_soon_threadsafe(task.cancel)

    try:
        with handling(signal.SIGTERM, terminate):
            return await work
    except asyncio.CancelledError:
        raise click.Abort from None


@contextmanager
def waiting_for_input() -> Iterator[None]:
    """A read that blocks the loop would put a cancellation off until a line came."""
    with (
        handling(signal.SIGINT, signal.default_int_handler),
        handling(signal.SIGTERM, lambda *_: sys.exit(CANCELLED)),
    ):
        yield
