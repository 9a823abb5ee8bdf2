"""Sharing work among the cores. Threads suffice, as FFmpeg, OpenCV and torch release the GIL."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from threading import Event
from typing import TypeVar

import torch

from gar.core.devices import threads
from gar.core.progress import run_ahead
from gar.video.images import one_opencv_thread

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    job: Callable[[Item, Event], Result], items: Iterable[Item], count: int, slack: int = 0
) -> Generator[Result, None, None]:
    """Yield ``job(item, stopped)`` in order, while ``count`` threads are at the next items.

    Each job keeps to one core. ``stopped`` is set when no more results are wanted, as on Ctrl-C.
    The threads get ahead of a slow job by ``slack`` items, or else by two each.
    """
    stopped = Event()

    def on_one_core(item: Item) -> Result:
        torch.set_num_threads(1)
        return job(item, stopped)

    futures = run_ahead(on_one_core, items, count, slack or 2 * count)
    with threads(torch.get_num_threads()), one_opencv_thread(), closing(futures):
        try:
            for future in futures:
                yield future.result()
        finally:
            stopped.set()
