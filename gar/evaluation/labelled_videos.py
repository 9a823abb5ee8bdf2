"""A table of ``video,time,label``, read as the truth that predictions are scored against."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gar.core.errors import GarError, bad_input
from gar.core.labels import END_SIDES, SIDES, side_of
from gar.datasets.footage import VideoSteps
from gar.datasets.label_table import read_label_table
from gar.datasets.settings import DataSettings
from gar.evaluation.matching import Moment
from gar.features.settings import ActorSettings
from gar.sport import Sport

SIDES_OF_VIEW = {"side": SIDES, "end": END_SIDES}


def serve_label(side: str) -> str:
    """What a table calls a serve by this side."""
    return f"{side}_serve"


SERVE_LABELS = tuple(serve_label(side) for side in (*SIDES, *END_SIDES))


@dataclass
class LabelledVideo:
    """One video of a table, with all that happens in it.

    Attributes:
        name: the video's path from the table's folder.
        path: where it is.
        moments: its rows, in order of time.

    Example:
        >>> LabelledVideo("a.mp4", Path("a.mp4"), [Moment(2.4, "far_serve")]).view
        'end'
    """

    name: str
    path: Path
    moments: list[Moment] = field(default_factory=list)

    @property
    def view(self) -> str | None:
        """The view whose sides the labels name, or None if they name those of both or neither."""
        views = []
        for view, sides in SIDES_OF_VIEW.items():
            if any(side_of(moment.label, sides) for moment in self.moments):
                views.append(view)
        return views[0] if len(views) == 1 else None


def read_labelled_videos(table: Path, labels: Sequence[str], sport: Sport) -> list[LabelledVideo]:
    """Read a table for scoring a model of these ``labels``.

    Raises:
        GarError: for a faulty row, such as one whose label the model can never give.
    """
    possible = sport.result_labels(labels)
    if sport.has_rallies:
        possible += [label for label in SERVE_LABELS if label not in possible]

    dataset = read_label_table(table, DataSettings(sport=sport.name), ActorSettings(), possible)
    if dataset.errors:
        message, *others = dataset.errors
        if others:
            message += f" The table has {len(others)} more faulty line(s)."
        raise GarError(message)
    if not dataset.clips:
        raise bad_input(table, "it has no rows", "Add a row of video,time,label for each event.")
    dataset.announce()

    videos: dict[Path, LabelledVideo] = {}
    for clip in dataset.clips:
        assert isinstance(clip.footage, VideoSteps)
        path = clip.footage.path
        video = videos.setdefault(path, LabelledVideo(clip.video, path))
        video.moments.append(Moment(clip.time, clip.label))
    return list(videos.values())
