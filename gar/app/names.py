"""The files of a results folder."""

from pathlib import Path

from gar.core.outputs import OutputFolder
from gar.core.results import Prediction
from gar.video.read import COPY_NAMES

COMMAND = "predict"
"""The command under which all of them are recorded, also when a review rewrites some."""

TIMELINE = "timeline.json"
EVENTS = "events.csv"
RALLIES = "rallies.csv"
BALL = "ball.csv"
SUBTITLES = "events.vtt"
SPORTSCODE = "events.xml"
TRACKS = "tracks.txt"
MOVEMENT = "movement.jsonl"
REPORT = "report.html"
ANNOTATED = "annotated.mp4"
VIDEO, VIDEO_COPY = COPY_NAMES
"""The page's video has the second name where ``video.mp4`` is the user's own footage."""

REELS = "highlights-*.mp4"
LISTED_REELS = "highlights-list-*.mp4"
"""Those that were made in the review page, from what its list showed."""

OF_THE_MATCH = (EVENTS, RALLIES, SUBTITLES, SPORTSCODE, REPORT)
"""These change with each correction, as does a sport's own export."""

OF_THE_MODEL = (TIMELINE, BALL, TRACKS, MOVEMENT)

OF_VERSION_1 = (TIMELINE, EVENTS, SUBTITLES, SPORTSCODE, TRACKS, REPORT, ANNOTATED, VIDEO)


def names_beside(folder: Path, earlier: Prediction) -> list[str]:
    """Return what gar may have written beside this timeline, in a folder that has no record."""
    names = [*OF_VERSION_1, *(path.name for path in folder.glob(REELS))]
    is_version_1 = "rallies" not in earlier.model_fields_set
    if not is_version_1:
        names += [RALLIES, BALL, MOVEMENT, VIDEO_COPY]
        names += [path.name for path in folder.glob("events.*")]
    return [name for name in names if name != earlier.name]


def copy_name(outputs: OutputFolder, earlier: Prediction | None) -> str:
    """Return the name for the folder's copy of the video, which never takes the user's footage."""
    is_original = earlier is not None and earlier.name == VIDEO
    is_footage = outputs.was_input(VIDEO) or (is_original and VIDEO not in outputs.written_names())
    return VIDEO_COPY if is_footage and (outputs.path / VIDEO).exists() else VIDEO
