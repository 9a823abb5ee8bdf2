"""Sharing work among the cores. Threads suffice, as FFmpeg, OpenCV and torch release the GIL."""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event
from typing import TypeVar

import torch

from gar.core.devices import threads
from gar.core.progress import run_ahead
from gar.video.images import one_opencv_thread

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    job: Callable[[Item, Event], Result], items: Iterable[Item], count: int
) -> Generator[Result, None, None]:
    """Yield ``job(item, stopped)`` in order, while ``count`` threads are at the next items.

    Each job keeps to one core. ``stopped`` is set when no more results are wanted, as on Ctrl-C.
    """
    stopped = Event()

    def on_one_core(item: Item) -> Result:
        torch.set_num_threads(1)
        return job(item, stopped)

    futures = run_ahead(on_one_core, items, count, slack=2 * count)
    with threads(torch.get_num_threads()), one_opencv_thread(), closing(futures):
        try:
            for future in futures:
                yield future.result()
        finally:
            stopped.set()


@contextmanager
def shared_cores(count: int) -> Iterator[Executor]:
    """Yield ``count`` threads of one core each. What they have not begun by the end is dropped."""
    pool = ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,))
    with threads(torch.get_num_threads()), one_opencv_thread():
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
