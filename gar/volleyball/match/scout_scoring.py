"""Measuring a prediction against a scouted match, as ``gar score FILE.dvw`` does."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from gar.core.errors import bad_input
from gar.core.files import list_folder
from gar.core.labels import SIDES
from gar.evaluation.event_scores import Scorer, Scores
from gar.evaluation.labelled_videos import LabelledVideo
from gar.evaluation.matching import Moment
from gar.timeline.results import Prediction, Rally
from gar.video.opening import VIDEO_SUFFIXES
from gar.volleyball.match.dvw_reading import ScoutedMatch, read_dvw
from gar.volleyball.match.scout_sides import SIDES_OF_VIEW, Placement, place_as_told
from gar.volleyball.match.scout_touches import ACTIVITIES, SERVE, TOLERANCE, TimedPlay
from gar.volleyball.rules import is_point

POINTS_NOTE = "a scout enters a point late, so the rallies' winners are scored and not their times"


@dataclass(frozen=True)
class ScoutedVideo:
    """A scouted match and its video.

    Attributes:
        play: The scout's touches.
        path: The video.
        placement: The teams' sides, which never come from the prediction that is scored.

    Example:
        >>> from gar.volleyball.match.dvw_writing import write_dvw
        >>> from gar.volleyball.match.examples import example_match
        >>> folder = getfixture("tmp_path")
        >>> (folder / "example.mp4").touch()
        >>> write_dvw(folder / "final.dvw", example_match(rallies=1))
        >>> ScoutedVideo.open(folder / "final.dvw", home="far").view("auto")
        'end'
    """

    play: TimedPlay
    path: Path
    placement: Placement

    @classmethod
    def open(cls, file: Path, video: Path | None = None, home: str | None = None) -> "ScoutedVideo":
        play = TimedPlay.of(read_dvw(file))
        path = video or _find_video(play.match)
        sides = (home or "").lower().replace(",", " ").split()
        return cls(play, path, place_as_told(play, sides))

    def view(self, asked: str) -> str:
        """Return the view to predict in. The names of the sides imply one."""
        implied = "side" if self.placement.sides == SIDES else "end"
        if asked in SIDES_OF_VIEW and asked != implied:
            sides = " or ".join(SIDES_OF_VIEW[asked])
            raise bad_input("home", f"the {asked} view has no such side", f"Give {sides}.")
        return implied

    def check_labels(self, labels: Sequence[str]) -> None:
        """Refuse a model that can never give the scout's touches."""
        for activity in ACTIVITIES.values():
            label = f"{SIDES[0]}_{activity}"
            if activity != SERVE and label not in labels:
                cause = f"the model has no label '{label}' for its touches"
                raise bad_input(self.play.match.path, cause, "Score a volleyball model.")

    def score(self, scorer: Scorer, prediction: Prediction) -> Scores:
        """Return the scores of a table, with ``winners`` and ``assumptions`` added."""
        placement = self.placement
        moments = []
        for touches, ends in zip(self.play.touches, placement.ends, strict=True):
            for touch in touches:
                moments.append(Moment(touch.time, touch.label(placement.sides, ends.left_team)))
        video = LabelledVideo(self.path.name, self.path, sorted(moments))

        events = [event for event in prediction.events if not is_point(event.label)]
        scores = scorer.score([video], [prediction.model_copy(update={"events": events})])
        scores["winners"] = self._winners(placement, prediction)
        scores["assumptions"] = [*placement.notes, *self.play.notes, POINTS_NOTE]
        return scores

    def _winners(self, placement: Placement, prediction: Prediction) -> dict[str, int]:
        """Compare each scouted winner with that of the rally of gar's that shares most time."""
        counts = {"right": 0, "wrong": 0, "unknown": 0}
        for index, rally in enumerate(self.play.match.rallies):
            if rally.winner is None:
                continue
            found = _same_rally([touch.time for touch in self.play.touches[index]], prediction)
            if found is None or found.winner is None:
                counts["unknown"] += 1
            elif found.winner == placement.side_of(rally.winner, index):
                counts["right"] += 1
            else:
                counts["wrong"] += 1
        return counts


def _same_rally(times: list[float], prediction: Prediction) -> Rally | None:
    if not times:
        return None
    start = min(times) - TOLERANCE
    end = max(times) + TOLERANCE
    shared = [min(rally.end, end) - max(rally.start, start) for rally in prediction.rallies]
    most = max(shared, default=0)
    return prediction.rallies[shared.index(most)] if most > 0 else None


def _find_video(match: ScoutedMatch) -> Path:
    """Return the video that the file names, or else one beside it of that name or of its own."""
    folder = match.path.parent
    neighbours = list_folder(folder)
    if match.video is not None:
        named = folder / match.video.replace("\\", "/")
        with suppress(OSError):  # An address on the web can be too long for a path.
            if named.exists():
                return named
        for path in neighbours:
            if path.name.casefold() == PureWindowsPath(match.video).name.casefold():
                return path

    videos = [path for path in neighbours if path.suffix.lower() in VIDEO_SUFFIXES]
    namesakes = [path for path in videos if path.stem.casefold() == match.path.stem.casefold()]
    if len(namesakes) == 1:
        return namesakes[0]
    cause = "it names no video" if match.video is None else f"its video {match.video} is not here"
    count = "several are" if namesakes else "none is"
    cause += f", and {count} called {match.path.stem} beside it"
    raise bad_input(match.path, cause, "Give the video with --video (video= in Python).")
