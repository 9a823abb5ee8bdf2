"""A results folder under review: its corrections, and the outputs that follow them."""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

from filelock import FileLock

from gar.core.errors import GarError, bad_input
from gar.core.files import atomic_write, fingerprint, make_folder
from gar.core.outputs import PRIVATE_FOLDER, Origin, OutputFolder, is_same_place, set_aside
from gar.core.progress import notice
from gar.review import names
from gar.review.corrections import CORRECTIONS_FILE, Corrections
from gar.review.identity import could_be_of, source_hash
from gar.review.match import Match
from gar.review.movement import Movement, write_movement
from gar.review.overlay import cut_highlights, highlight_spans, render
from gar.review.reels import possible_reels
from gar.review.report import Footage, match_file_names, write_match_files
from gar.review.review import Review
from gar.timeline.results import Prediction
from gar.timeline.tracked_video import TrackedVideo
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

    def check(self, overwrite: bool, annotate: bool = False) -> None:
        """Refuse to replace files that are not gar's. ``annotate`` is as in ``write_videos``."""
        videos = [names.ANNOTATED] if annotate else []
        self._outputs([*self._match_names(), *videos]).check(overwrite)

    def write_outputs(self) -> None:
        """Write the page and the exports again."""
        self._separate_video()
        self._add_movement()
        wanted = self._match_names()
        for name in set(match_file_names(self.review())).difference(wanted):
            notice(f"{name} is the imported file, so it is left as it is.")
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

    def write_videos(self, annotate: bool = False) -> None:
        """Make those videos again, which takes about as long as playing them.

        With ``annotate``, the annotated video is made even if the folder has none yet.
        """
        wanted = self.rendered_videos()
        if annotate and names.ANNOTATED not in wanted:
            wanted.append(names.ANNOTATED)
        if names.ANNOTATED in wanted and not (self.path / names.MOVEMENT).exists():
            fix = "Run gar predict --render again."
            notice(f"Warning: without the players' tracks, {names.ANNOTATED} is not made. {fix}")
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
        numbered = (names.LISTED_REELS.replace("*", str(number)) for number in count(1))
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
        self._add_movement()
        return self.footage().movement.players()

    def source(self) -> Source:
        """Open the input if it is still where it was, and else the folder's copy of it."""
        original = Path(self.review().prediction.input)
        if original.is_file():
            source = open_source(original)
            if self._origin().content == source_hash(source):
                return source

        name = self.video_name()
        if name == names.ANNOTATED or not (self.path / name).exists():
            cause = "this video is gone or has changed, and the folder has no clean copy of it"
            raise bad_input(original, cause, "Put it back, and run gar review --render.")
        return open_source(self.path / name)

    def _separate_video(self) -> None:
        """Replace the hard link that release 0.1 made to the input by a copy."""
        link = self.path / names.VIDEO
        original = Path(self.review().prediction.input)
        is_linked = link.exists() and original.exists() and link.samefile(original)
        if is_linked and not is_same_place(link, original):
            with atomic_write(link, flush=False) as partial:
                shutil.copyfile(original, partial)

    def _add_movement(self) -> None:
        """Make the players' movement from the track file, which is all that release 0.1 wrote."""
        tracks = self.path / names.TRACKS
        if (self.path / names.MOVEMENT).exists() or not tracks.exists():
            return
        try:
            source = self.source()
            players = TrackedVideo.from_file(source, tracks, court=None).players
        except GarError as error:
            notice(f"Warning: the players are not drawn. {error}")
            return
        with self._outputs([names.MOVEMENT]).replacing(whole=False) as staging:
            write_movement(staging / names.MOVEMENT, players, self.review().prediction, source.fps)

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
        """Return the recorded video. In a folder of release 0.1, that is its input if it fits."""
        unknown = Origin(command=names.COMMAND)
        recorded = OutputFolder(self.path, unknown, []).earlier_origin() or unknown
        prediction = self.review().prediction
        if recorded.content or not Path(prediction.input).is_file():
            return recorded

        source = open_source(Path(prediction.input))
        if not could_be_of(self.path, prediction, source):
            return recorded
        return Origin(command=names.COMMAND, input=prediction.input, content=source_hash(source))

    def _outputs(self, written: Sequence[str]) -> OutputFolder:
        unrecorded = names.names_beside(self.path, self.review().prediction)
        return OutputFolder(self.path, self._origin(), written, (), unrecorded)
