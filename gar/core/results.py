"""The result of a prediction: a timeline of events and rallies, with the players and the ball.

Times are seconds from the first frame shown. The names of the fields are the keys of
``timeline.json``, so they never change.
"""

from pathlib import Path, PureWindowsPath
from typing import Literal

from pydantic import Field

from gar.core.config import Settings, validate
from gar.core.files import read_json, write_json

FORMAT = "gar-timeline"
VERSION = 3
"""Version 2 added the view, the rallies, the ball and an event's player, and version 3 the
original. Each has a default."""

TIME_DECIMALS = 3
"""Times are given to the millisecond, which is finer than any frame."""

View = Literal["side", "end"]
"""Where the camera stands: beside the court, or behind an end line."""

Side = Literal["left", "right", "near", "far"]
"""A team, named by where the image shows it. It is left or right in the side view, and near or far
in the end view."""


class Player(Settings):
    """One person at the time of an event.

    Example:
        >>> player = Player(id=7, box=(0.25, 0.4, 0.3, 0.6), influence=0.31, hidden=False)
        >>> [round(x * 1280) for x in player.box[::2]]  # left and right, in a frame 1280 wide
        [320, 384]
    """

    id: int
    """The number of the person's track."""

    box: tuple[float, float, float, float]
    """The left, top, right and bottom edges, as fractions of the frame's width and height."""

    influence: float
    """How much the event's label depends on this person, from 0 to 1. It is the person's share of
    the classifier's Jacobian for that label."""

    hidden: bool
    """Whether the tracker had lost sight of the person, in which case the box is an estimate."""


class Event(Settings):
    """One occurrence of an activity, such as a spike."""

    time: float
    """The moment at which the event happens, between ``start`` and ``end``."""

    start: float
    """The beginning of the part of the video that is given this label."""

    end: float
    """The end of that part."""

    label: str
    """The activity, which is one of the model's labels. In the end view, its side is near or far,
    as in ``near_pass``."""

    confidence: float
    """The probability of the label. For a touch of the ball it rests on the whole rally, and
    otherwise it is the model's at ``time``."""

    players: tuple[Player, ...] = ()
    """The people who are tracked at ``time``, with the most influential first."""

    player: int | None = None
    """The ``id`` of the player who touched the ball, or None if that is not known."""

    @classmethod
    def rounded(
        cls, time: float, start: float, end: float, label: str, confidence: float
    ) -> "Event":
        """Return an event with no more digits than the exported files need."""
        return cls(
            time=round(float(time), TIME_DECIMALS),
            start=round(float(start), TIME_DECIMALS),
            end=round(float(end), TIME_DECIMALS),
            label=label,
            confidence=round(float(confidence), 4),
        )


class Serve(Settings):
    """The touch that opens a rally. It is part of its rally, and is not an event."""

    time: float
    """The moment at which the server hits the ball."""

    side: Side
    """The team that serves."""


class Rally(Settings):
    """One stretch of play, from the serve until the ball is dead.

    Example:
        >>> rally = Rally(start=1.0, end=9.5, serve=Serve(time=1.4, side="left"), winner="right")
        >>> rally.winner == rally.serve.side  # whether the serving team won the point
        False
    """

    start: float
    """When the play begins."""

    end: float
    """When the play ends."""

    serve: Serve | None = None
    """The serve, or None if the footage does not show it."""

    winner: Side | None = None
    """The team that won the point, or None if the footage does not show it."""

    def holds(self, time: float) -> bool:
        """Say whether ``time`` is within the rally."""
        return self.start <= time <= self.end


class Original(Settings):
    """The recording that was predicted, wherever it is now."""

    name: str
    """Its file's name, without any folder."""

    hash: str
    """A hash of its content. It is empty if the recording was gone before any was taken."""


class Prediction(Settings):
    """The timeline of one video or folder of frames.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> prediction = Prediction(
        ...     input="street.mp4",
        ...     label="crossing",
        ...     probabilities={"crossing": 0.9, "waiting": 0.1},
        ...     events=[Event(time=3.2, start=2.5, end=4.0, label="crossing", confidence=0.93)],
        ...     warnings=[],
        ...     duration=6.0,
        ...     width=1280,
        ...     height=720,
        ... )
        >>> with TemporaryDirectory() as folder:
        ...     prediction.save(f"{folder}/timeline.json")
        ...     Prediction.load(f"{folder}/timeline.json") == prediction
        True
    """

    input: str
    """The path of the video or of the folder. In a results folder's ``timeline.json``, it is the
    name of that folder's own copy."""

    label: str | None
    """The activity at the middle of the input, or None if there is no play there."""

    probabilities: dict[str, float]
    """The probability of each label at the middle of the input."""

    events: list[Event]
    """The events, in order of time."""

    warnings: list[str]
    """What the user should know about the input, or about how far to trust this result."""

    duration: float
    """The length of the input in seconds."""

    width: int
    """The width of a frame in pixels."""

    height: int
    """The height of a frame in pixels."""

    complete: bool = True
    """False if the work was interrupted. ``duration`` is then how far it came."""

    view: View | None = None
    """Where the camera stands, or None if that is not known."""

    rallies: list[Rally] = Field(default_factory=list)
    """The rallies, in order of time. A sport without rallies has none."""

    ball: list[tuple[float, float, float]] = Field(default_factory=list)
    """The ball's centre as ``(time, x, y)`` at each frame in which it is followed, in order of
    time. ``x`` and ``y`` are fractions of the frame's width and height."""

    original: Original | None = None
    """The recording's name and hash. A timeline of version 1 or 2 has none."""

    @property
    def name(self) -> str:
        """The recording's name, as people know it."""
        return self.original.name if self.original else PureWindowsPath(self.input).name

    def save(self, path: Path | str) -> None:
        """Write the prediction in the format of ``timeline.json``."""
        header = {"format": FORMAT, "version": VERSION}
        write_json(Path(path), header | self.model_dump(mode="json"))

    @classmethod
    def load(cls, path: Path | str) -> "Prediction":
        """Read a ``timeline.json`` of this version or of an earlier one.

        Raises:
            GarError: if the file is damaged, is of another kind, or is from a later release.
        """
        stored = read_json(Path(path), FORMAT, VERSION)
        del stored["format"], stored["version"]
        return validate(cls, stored, path, "Correct it, or run gar predict with --overwrite.")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during a prediction. Code that does not catch it stops as on any other Ctrl-C.

    Its ``prediction`` holds the events that were found until then, and is not ``complete``.
    """

    def __init__(self, prediction: Prediction) -> None:
        super().__init__()
        self.prediction = prediction
