"""Notices and progress bars, which go to stderr, and working ahead in threads."""

import os
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console

Item = TypeVar("Item")
Result = TypeVar("Result")


def notice(message: str) -> None:
    _console().print(message)


@contextmanager
def progress(title: str, total: float, start: float = 0) -> Iterator[Callable[..., None]]:
    """Yield ``report(done, note="")``, which moves a bar in a terminal, or logs a line every 20 s.

    A ``total`` of zero is unknown. ``start`` is what was done before a resumed job began.
    """
    console = _console()
    if console.is_terminal:
        from rich import progress as bars

        with bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeRemainingColumn(elapsed_when_finished=True),
            bars.TextColumn("{task.fields[note]}", markup=False),
            console=console,
            refresh_per_second=2,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task(title, total=total or None, completed=int(start), note="")
            yield lambda done, note="": bar.update(task, completed=done, note=note)
        return

    began_at = time.monotonic()
    printed_at = began_at

    def log(done: float, note: str = "") -> None:
        nonlocal printed_at
        now = time.monotonic()
        if now - printed_at > 20 and start < done < total:
            printed_at = now
            left = timedelta(seconds=round((now - began_at) * (total - done) / (done - start)))
            console.print(f"{title}: {done / total:.0%}, {left} left {note}")

    console.print(title)
    yield log


def _console() -> "Console":
    from rich.console import Console  # it is slow to import, and gar --help needs none

    quiet = os.getenv("RANK", "0") != "0"  # in a distributed run, only the first process prints
    return Console(stderr=True, markup=False, highlight=False, soft_wrap=True, quiet=quiet)


def run_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, slack: int = 0
) -> Generator[Future[Result], None, None]:
    """Yield ``function(item)`` for each item in order, while the next ``threads`` are under way.

    Up to ``slack`` more are taken on while the first is unfinished, so that it holds up no thread.
    """
    with ThreadPoolExecutor(threads) as pool:
        queue: deque[Future[Result]] = deque()
        for item in items:
            queue.append(pool.submit(function, item))
            if len(queue) > threads + (0 if queue[0].done() else slack):
                yield queue.popleft()
        while queue:
            yield queue.popleft()
