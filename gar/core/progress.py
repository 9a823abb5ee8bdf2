"""Progress bars and notices. They go to stderr, so that stdout holds only results."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

# When stderr is not a terminal, progress is printed as a line at most this often.
LOG_EVERY_SECONDS = 20


def notice(message: str) -> None:
    """Print a message for the user."""
    _console().print(message)


@contextmanager
def progress(title: str, total: float, start: float = 0) -> Iterator[Callable[..., None]]:
    """Show the progress of a job, as a bar in a terminal or as an occasional line in a log.

    Arguments:
        title: What is being done.
        total: The size of the whole job, in any unit. Zero means that it is unknown.
        start: How much was done before a resumed job began.

    Yields:
        A function ``report(done, note="")``, which takes how much of the total is done.
    """
    console = _console()
    if not console.is_terminal:
        console.print(title)
        yield _ProgressLog(console, title, total, start).report
        return

    bar = _progress_bar(console)
    task = bar.add_task(title, total=total or None, completed=int(start), note="")

    def report(done: float, note: str = "") -> None:
        bar.update(task, completed=done, note=note)

    with bar:
        yield report


def _console() -> Console:
    """Return a console on stderr. In a distributed run, only the first process prints."""
    is_main_process = os.getenv("RANK", "0") == "0"
    return Console(
        stderr=True,
        markup=False,
        highlight=False,
        soft_wrap=True,
        quiet=not is_main_process,
    )


def _progress_bar(console: Console) -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        refresh_per_second=2,
        redirect_stdout=False,
    )


class _ProgressLog:
    """Prints the share that is done and the time that is left, now and then."""

    def __init__(self, console: Console, title: str, total: float, start: float) -> None:
        self.console = console
        self.title = title
        self.total = total
        self.start = start
        self.began_at = time.monotonic()
        self.printed_at = self.began_at

    def report(self, done: float, note: str = "") -> None:
        now = time.monotonic()
        is_due = now - self.printed_at > LOG_EVERY_SECONDS
        is_under_way = self.start < done < self.total
        if not (is_due and is_under_way):
            return

        self.printed_at = now
        elapsed = now - self.began_at
        seconds_left = elapsed * (self.total - done) / (done - self.start)
        time_left = timedelta(seconds=round(seconds_left))
        share = done / self.total
        self.console.print(f"{self.title}: {share:.0%}, {time_left} left {note}")


# Working ahead of a consumer in threads, without holding more than a few results.


Item = TypeVar("Item")
Result = TypeVar("Result")


def run_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Future[Result]]:
    """Yield ``function(item)`` for each item in order, while the next ``threads`` are under way."""
    with ThreadPoolExecutor(threads) as pool:
        queue: deque[Future[Result]] = deque()
        for item in items:
            queue.append(pool.submit(function, item))
            if len(queue) > threads:
                yield queue.popleft()
        while queue:
            yield queue.popleft()
