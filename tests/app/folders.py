"""Results folders for the tests of the review, and a real server on one."""

import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gar.app.reviewed import ReviewedFolder
from gar.app.server import address_of, listen, make_server
from gar.video.write import write_video

FPS = 5


def results_folder(path: Path, prediction):
    """A folder as release 0.1 leaves it, with a grey video, brought up to date."""
    path.mkdir(parents=True)
    grey = np.full((36, 64, 3), 128, np.uint8)
    frames = ((index / FPS, grey) for index in range(int(prediction.duration * FPS)))
    write_video(path / "video.mp4", frames, FPS)
    prediction.save(path / "timeline.json")
    folder = ReviewedFolder(path)
    folder.write_outputs()
    return folder


@contextmanager
def served(folder):
    """Yield the address of a server that runs in this process."""
    server = make_server(folder)
    with listen(0) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield address_of(listener)
        finally:
            server.should_exit = True
            thread.join()
