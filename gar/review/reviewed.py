"""A results folder under review: its corrections, and the outputs that follow them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

from filelock import FileLock

from gar.core.errors import GarError, bad_input
from gar.core.files import fingerprint, make_folder
from gar.core.outputs import PRIVATE_FOLDER, Origin, OutputFolder, is_same_place, set_aside
from gar.core.progress import notice
from gar.review import names
from gar.review.corrections import CORRECTIONS_FILE, Corrections
from gar.review.match import Match
from gar.review.movement import Movement
from gar.review.outputs import source_hash
from gar.review.overlay import cut_highlights, highlight_spans, render
from gar.review.reels import possible_reels
from gar.review.report import Footage, match_file_names, write_match_files
from gar.review.review import Review
from gar.timeline.results import Prediction
from gar.tracking.trajectories import Trajectories
from gar.video.opening import open_source
from gar.video.sound import Span
from gar.video.source import Source

USUAL_FPS = 25.0
"""The page steps by this where it has no video to ask."""


class ReviewedFolder:
    """The folder that ``gar predict`` has written. It is read again whenever it has changed.

    Arguments:
        path: The folder.
        inputs: Files of the user's that are never replaced, even if they are among its results.

    Example:
        >>> from gar.volleyball.match.examples import example_prediction
        >>> folder = getfixture("tmp_path")
        >>> example_prediction(rallies=2).save(folder / "timeline.json")
        >>> len(ReviewedFolder(folder).match().rallies)
        2
    """

    def __init__(self, path: Path, inputs: Sequence[Path] = ()) -> None:
        if not (path / names.TIMELINE).is_file():
            fix = "Give the folder that gar predict --out has written."
            raise bad_input(path, f"it has no {names.TIMELINE}", fix)
        self.path = path
        self.inputs = inputs
        self._loaded = self._load()

    def review(self) -> Review:
        fingerprints, review = self._loaded
        if fingerprints != self._fingerprints():
            self._loaded = self._load()
            _, review = self._loaded
        return review

    def match(self) -> Match:
        return self.review().match

    @property
    def corrections(self) -> Corrections:
        return self.review().corrections

    def correct(self, change: Callable[[Review], Corrections], keep_copy: bool = False) -> Review:
        """Save what ``change`` makes of the latest corrections. Other processes wait meanwhile.

        With ``keep_copy``, those that it replaces are set aside.
        """
        with self._locked():
            review = self.review()
            corrections = change(review)
            if keep_copy and corrections != review.corrections:
                set_aside(self.path, [CORRECTIONS_FILE])
            corrections = corrections.with_changes(revision=review.corrections.revision + 1)
            corrections.save(self.path / CORRECTIONS_FILE)
            review = replace(review, corrections=corrections)
            self._loaded = (self._fingerprints(), review)
        return review

    def check(self, overwrite: bool) -> None:
        """Refuse to replace files that are not gar's."""
        self._outputs(self._match_names()).check(overwrite)

    def write_outputs(self) -> None:
        """Write the page and the exports again."""
        wanted = self._match_names()
        with self._outputs(wanted).replacing(whole=False) as staging:
            write_match_files(staging, self.review(), self.footage())
            for path in list(staging.iterdir()):
                if path.name not in wanted:
                    path.unlink()

    def rendered_videos(self) -> list[str]:
        """Return the names of the annotated video and the reels of labels that the folder holds."""
        review = self.review()
        reels = [reel.file_name for reel in possible_reels(review.allowed_labels)]
        written = self._outputs([]).written_names()
        return [name for name in (names.ANNOTATED, *reels) if name in written]

    def write_videos(self) -> None:
        """Make those videos again, which takes about as long as playing them."""
        wanted = self.rendered_videos()
        if names.ANNOTATED in wanted and not (self.path / names.MOVEMENT).exists():
            notice(f"Warning: {names.ANNOTATED} is out of date. Run gar predict --render again.")
            wanted.remove(names.ANNOTATED)
        if not wanted:
            return

        review = self.review()
        corrected = review.match.as_prediction()
        source = self.source()
        outputs = self._outputs(wanted)
        emptied = []
        with outputs.replacing(whole=False) as staging:
            if names.ANNOTATED in wanted:
                render(staging / names.ANNOTATED, source, self.players(), corrected)
            for reel in possible_reels(review.allowed_labels):
                spans = highlight_spans(reel.select(corrected.events), corrected.duration)
                if reel.file_name in wanted and spans:
                    cut_highlights(staging / reel.file_name, source, spans)
                elif reel.file_name in wanted:
                    emptied.append(reel.file_name)
        set_aside(self.path, emptied)

    def cut_reel(self, spans: Sequence[Span]) -> str:
        """Write these parts of the video as a new reel, and return its name."""
        numbered = (f"highlights-list-{number}.mp4" for number in count(1))
        name = next(name for name in numbered if not (self.path / name).exists())
        with self._outputs([name]).replacing(whole=False) as staging:
            cut_highlights(staging / name, self.source(), spans)
        return name

    def footage(self) -> Footage:
        video = self.video_name()
        if (self.path / names.MOVEMENT).exists():
            return Footage(video, Movement.read(self.path / names.MOVEMENT))
        fps = open_source(self.path / video).fps if (self.path / video).exists() else USUAL_FPS
        return Footage(video, Movement.at_events(self.review().prediction, fps))

    def video_name(self) -> str:
        """Return the name of the video that the page plays."""
        choices = (names.VIDEO_COPY, names.VIDEO, names.ANNOTATED)
        return next((name for name in choices if (self.path / name).exists()), names.VIDEO)

    def players(self) -> Trajectories:
        return self.footage().movement.players()

    def source(self) -> Source:
        """Open the input if it is still where it was, and else the folder's copy of it."""
        origin = self._origin()
        original = Path(self.review().prediction.input)
        copy = self.path / self.video_name()
        if original.is_file():
            source = open_source(original)
            if origin.content in ("", source_hash(source)):
                return source
        if not copy.exists():
            raise GarError(f"{original}: the video is gone. Put it back, or predict it again.")
        return open_source(copy)

    def _load(self) -> tuple[list[object], Review]:
        fingerprints = self._fingerprints()
        return fingerprints, Review.of(Prediction.load(self.path / names.TIMELINE), self.path)

    def _fingerprints(self) -> list[object]:
        paths = [self.path / names.TIMELINE, self.path / CORRECTIONS_FILE]
        return [(fingerprint(path), path.stat().st_ino) for path in paths if path.exists()]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        make_folder(self.path / PRIVATE_FOLDER)
        with FileLock(self.path / PRIVATE_FOLDER / "corrections.lock"):
            yield

    def _match_names(self) -> list[str]:
        every = match_file_names(self.review())
        return [name for name in every if not self._is_input(name)]

    def _is_input(self, name: str) -> bool:
        return any(is_same_place(self.path / name, path) for path in self.inputs)

    def _origin(self) -> Origin:
        unknown = Origin(command=names.COMMAND)
        return OutputFolder(self.path, unknown, []).earlier_origin() or unknown

    def _outputs(self, written: Sequence[str]) -> OutputFolder:
        unrecorded = names.names_beside(self.path, self.review().prediction)
        return OutputFolder(self.path, self._origin(), written, (), unrecorded)
