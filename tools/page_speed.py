"""Time the report page in Chromium with 20 events and with 1,000, against the real server.

python tools/page_speed.py
"""

import shutil
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from playwright.sync_api import Browser, sync_playwright

from gar.app import names
from gar.app.examples import example_prediction
from gar.app.report import write_movement
from gar.app.reviewed import ReviewedFolder
from gar.app.server import address_of, listen, make_server
from gar.core.results import Prediction
from gar.core.tables import markdown_table
from gar.perception.tracks import TrackerState, Trajectories
from gar.video.write import write_video

EVENT_COUNTS = (20, 1000)
EVENTS_A_RALLY = 6
PLAYERS = 12
FPS = 25
REPEATS = 9
TASKS = ("opening", "changing an event", "changing a winner")

PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
OPENED = f"async () => {{ await {PAINTED}; return performance.now(); }}"
EDITED = f"""async (key) => {{
  const began = performance.now();
  const status = document.querySelector("#status");
  const saved = new Promise((done) => new MutationObserver(
    () => status.textContent === "Saved" && done()).observe(status, {{ childList: true }}));
  document.dispatchEvent(new KeyboardEvent("keydown", {{ key }}));
  await saved;
  await {PAINTED};
  return performance.now() - began;
}}"""


def write_folder(folder: Path, events: int) -> None:
    """Write a match in which twelve players and the ball are followed all the time."""
    prediction = example_prediction(rallies=-(-events // EVENTS_A_RALLY), attacks=2)
    times = np.arange(0, prediction.duration, 1 / FPS).round(3).tolist()
    ball = [(time, 0.5, 0.5) for time in times]
    prediction = prediction.model_copy(update={"events": prediction.events[:events], "ball": ball})
    prediction.save(folder / names.TIMELINE)
    write_movement(folder / names.MOVEMENT, _players(prediction), prediction, FPS)

    grey = np.full((36, 64, 3), 128, np.uint8)
    write_video(folder / names.VIDEO, ((time, grey) for time in times[::FPS]), fps=1)


def _players(prediction: Prediction) -> Trajectories:
    boxes = np.sort(np.random.default_rng(0).random((PLAYERS, 4)))
    people = (np.arange(PLAYERS), boxes, np.zeros(PLAYERS), np.ones(PLAYERS))
    return Trajectories([TrackerState(time, *people) for time in (0, prediction.duration)], 0)


def measure(browser: Browser, folder: Path) -> np.ndarray:
    """Return the median milliseconds of each of the ``TASKS``, until the page is painted."""
    server = make_server(ReviewedFolder(folder))
    with listen(0) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        timings = []
        for _ in range(REPEATS):
            page = browser.new_page()
            page.goto(address_of(listener))
            opening = page.evaluate(OPENED)
            page.locator("#list .event").first.click()
            time.sleep(0.3)  # for the video's seek
            timings.append([opening, *(page.evaluate(EDITED, key) for key in "sw")])
            page.close()
            time.sleep(1.5)  # for the exports, which are written after a pause
        server.should_exit = True
        thread.join()
    return np.median(timings, axis=0)


def main() -> None:
    results = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for events in EVENT_COUNTS:
            with TemporaryDirectory() as folder:
                write_folder(Path(folder), events)
                results.append(measure(browser, Path(folder)))

    rows = []
    for task, few, many in zip(TASKS, *results, strict=True):
        rows.append([task, f"{few:.0f}", f"{many:.0f}", f"{many / few:.2f}"])
    header = ["task", *(f"ms with {count} events" for count in EVENT_COUNTS), "ratio"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
