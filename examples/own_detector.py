"""Find the players with a detector of your own.

    python examples/own_detector.py [VIDEO]

The detector here only looks for strong colours, which is enough for the simulated clip that is used
without a video. It takes overlapping teammates for one person. For real footage, call your own
network in ``detect``.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

import gar
from gar.datasets.simulation import write_dataset

MIN_SATURATION = 110  # of 255; the simulated floor and wall are paler
MIN_HEIGHT = 0.05  # of the image
MOST_PEOPLE = 30


class ColourDetector:
    """Takes each tall patch of strong colour for a person. It needs no base class."""

    def detect(self, image: np.ndarray) -> gar.Detections:
        """Return the people in an RGB image, which is ``uint8 [H, W, 3]``."""
        saturation = cv2.cvtColor(image, cv2.COLOR_RGB2HSV)[..., 1]
        coloured = (saturation > MIN_SATURATION).astype(np.uint8)
        outlines, _ = cv2.findContours(coloured, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)

        boxes = []
        for outline in outlines:
            left, top, width, height = cv2.boundingRect(outline)
            if height > MIN_HEIGHT * len(image):
                boxes.append([left, top, left + width, top + height])
        boxes = boxes[:MOST_PEOPLE]
        return gar.Detections.from_pixels(boxes, np.ones(len(boxes)), image)


def simulate(folder: Path) -> Path:
    """Write one second of a match between stick figures, and return its folder of frames."""
    write_dataset(folder, videos=(1, 0, 0), clips=1, offsets=range(-12, 13))
    return next(folder.rglob("*.jpg")).parent


def main() -> None:
    parser = argparse.ArgumentParser(description="Predict with a detector of your own.")
    parser.add_argument("video", nargs="?", type=Path, help="a video; by default, simulated")
    arguments = parser.parse_args()

    # With players="everyone", gar does not filter out those whom it takes for bystanders.
    predictor = gar.load(detector=ColourDetector(), players="everyone")

    with TemporaryDirectory() as folder:
        video = arguments.video
        if video is None:
            print("The clip is simulated. The model knows real play, so its labels may be wrong.")
            video = simulate(Path(folder))
        prediction = predictor.predict(video)

    print(f"{len(prediction.events)} event(s) in {prediction.duration:.1f} s")
    for event in prediction.events:
        print(f"{event.time:.2f} s: {event.label}, with {len(event.players)} players")
    for warning in prediction.warnings:
        print(f"Warning: {warning}")


if __name__ == "__main__":
    main()
