import os
import time
from types import SimpleNamespace

import pytest

from gar import GarError
from gar.cli import speed_training as measuring

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs Linux or macOS")


def test_the_time_is_the_median_without_the_first_run(monkeypatch):
    clock = SimpleNamespace(now=0)
    durations = [100, 1, 9, 2]

    def job():
        clock.now += durations.pop(0)

    monkeypatch.setattr(measuring, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    assert measuring.seconds(job, repeats=3) == 2
    assert durations == []


@needs_posix
def test_the_peak_is_that_of_the_new_process_in_megabytes():
    """It takes in nothing of this process's own memory, which is more, with torch loaded."""
    peak = measuring.peak_megabytes(["-c", "print('working'); b'x' * (50 * 2**20)"])
    assert 50 < peak < 100


@needs_posix
def test_a_process_that_fails_is_not_measured():
    with pytest.raises(GarError, match="The measured process failed"):
        measuring.peak_megabytes(["-c", "raise SystemExit(1)"])


def test_waiting_costs_seconds_but_no_cpu_seconds():
    cost = measuring.cost_of(lambda: time.sleep(0.3))
    assert cost.seconds >= 0.3
    assert cost.cpu_seconds < 0.2


@needs_posix
def test_each_process_is_charged_its_own_cpu_seconds():
    busy = measuring.cost_of_process(["-c", "import time\nwhile time.process_time() < 0.5: pass"])
    idle = measuring.cost_of_process(["-c", "import time; time.sleep(0.5)"])
    assert busy.cpu_seconds > 0.45
    assert idle.seconds >= 0.5
    assert idle.cpu_seconds < 0.3


def test_a_process_that_fails_has_no_cost_and_its_message_is_shown(capsys):
    with pytest.raises(GarError, match="failed"):
        measuring.cost_of_process(["-c", "raise SystemExit('no such video')"])
    assert "no such video" in capsys.readouterr().err
