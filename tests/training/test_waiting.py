import pytest

from gar.training.runtime import WaitMonitor


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.mark.parametrize(("wait", "batches", "warnings"), [(1, 100, 1), (0.1, 100, 0), (1, 5, 0)])
def test_only_long_and_lasting_waits_are_reported_and_only_once(capfd, wait, batches, warnings):
    clock = Clock()

    def slow_batches():
        for batch in range(batches):
            clock.now += wait
            yield batch

    for _ in WaitMonitor(clock).watch(slow_batches()):
        clock.now += 1
    assert capfd.readouterr().err.count("waits for data 50% of the time") == warnings
