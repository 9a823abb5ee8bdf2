"""The names of a results folder's files."""

from gar.video.read import COPY_NAMES

TIMELINE = "timeline.json"
BALL = "ball.csv"
TRACKS = "tracks.txt"
MOVEMENT = "movement.jsonl"
OF_THE_MODEL = (TIMELINE, BALL, TRACKS, MOVEMENT)

# These show the corrected match.
EVENTS = "events.csv"
RALLIES = "rallies.csv"
SUBTITLES = "events.vtt"
SPORTSCODE = "events.xml"
DATAVOLLEY = "events.dvw"
REPORT = "report.html"

VIDEO, VIDEO_COPY = COPY_NAMES
"""The page's video has the second name where ``video.mp4`` is the user's own footage."""

ANNOTATED = "annotated.mp4"
REELS = "highlights-*.mp4"
LISTED_REELS = "highlights-list-*.mp4"
"""The reels that an analyst made in the review page, from what its list showed."""
