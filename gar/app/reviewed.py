"""A results folder under review: its corrections, and the outputs that follow them."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from gar.app import names
from gar.app.corrections import CORRECTIONS_FILE, Corrections
from gar.app.folder import could_be_of
from gar.app.match import Match
from gar.app.report import (
    Footage,
    Movement,
    match_file_names,
    provide_video,
    write_match_files,
    write_movement,
)
from gar.app.review import Review
from gar.app.videos import cut_highlights, highlight_spans, possible_reels, render
from gar.core.errors import GarError, bad_input
from gar.core.files import fingerprint, make_folder
from gar.core.outputs import Origin, OutputFolder, is_same_place, next_aside
from gar.core.progress import notice
from gar.core.results import Original, Prediction
from gar.perception.tracks import Trajectories
from gar.predict.tracking import TrackedVideo
from gar.video.frames import Source
from gar.video.read import open_source, recording_of
from gar.video.write import Span

USUAL_FPS = 25.0
"""The page steps by this where it has no video to ask."""

CORRECTIONS_LOCK = "corrections.lock"

Change = Callable[[Review], Corrections]


class ReviewedFolder:
    """The folder that ``gar predict`` has written. It is read again whenever it has changed.

    Arguments:
        path: The folder.
        inputs: Files of the user's that are never replaced, even if they are among its results.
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

    @property
    def is_read_only(self) -> bool:
        return not os.access(self.path, os.W_OK)

    def correct(self, change: Change) -> Review:
        """Save what ``change`` makes of the latest corrections. Other processes wait meanwhile."""
        with self._outputs([]).locked(CORRECTIONS_LOCK):
            review = self._changed(change)
            review.corrections.save(self.path / CORRECTIONS_FILE)
            self._loaded = (self._fingerprints(), review)
        return review

    def check(self, overwrite: bool, annotate: bool = False) -> None:
        """Refuse to replace files that are not gar's. ``annotate`` is as in ``update``."""
        videos = [names.ANNOTATED] if annotate else []
        self._outputs([*self._match_names(), *videos]).check(overwrite)

    def write_outputs(self) -> None:
        """Write the page and the exports again."""
        self._upgrade()
        with self._outputs([]).replacing(whole=False) as staging:
            self._write_match(staging, self.review())

    def update(self, change: Change | None = None, annotate: bool = False) -> None:
        """Make a change, and write all that shows the match. If anything fails, nothing changes.

        The corrections that it replaces are set aside. The folder's videos are made again, which
        takes about as long as playing them, and ``annotate`` adds the annotated video to them.
        """
        with self._outputs([]).locked(CORRECTIONS_LOCK):
            self._upgrade()
            before = self.review()
            review = before if change is None else self._changed(change)
            users = [] if change is None else [CORRECTIONS_FILE]
            same_revision = before.corrections.with_changes(revision=review.corrections.revision)
            kept_copy = f"{next_aside(self.path)}/{CORRECTIONS_FILE}"
            if review.corrections != same_revision and (self.path / CORRECTIONS_FILE).exists():
                users.insert(0, kept_copy)

            outputs = self._outputs([])
            videos = self.rendered_videos()
            spared = [name for name in outputs.written_names() if name not in videos]
            with outputs.replacing(spared=spared, users=users) as staging:
                if kept_copy in users:
                    make_folder((staging / kept_copy).parent)
                    shutil.copyfile(self.path / CORRECTIONS_FILE, staging / kept_copy)
                if users:
                    review.corrections.save(staging / CORRECTIONS_FILE)
                self._write_match(staging, review)
                self._write_videos(staging, review, videos, annotate)
        for name in set(videos).difference(self.rendered_videos()):
            notice(f"Removed {name}, as the match no longer has such an event.")
        if kept_copy in users:
            notice(f"The corrections that this replaced are in {self.path / kept_copy}")

    def rendered_videos(self) -> list[str]:
        """Return the names of the annotated video and the reels of labels that the folder holds."""
        review = self.review()
        reels = [reel.file_name for reel in possible_reels(review.allowed_labels)]
        written = self._outputs([]).written_names()
        return [name for name in (names.ANNOTATED, *reels) if name in written]

    def cut_reel(self, spans: Sequence[Span]) -> str:
        """Write these parts of the video as a new reel, and return its name."""
        duration = self.review().prediction.duration
        last_end = 0.0
        for start, end in spans:
            if not last_end <= start < min(end, duration):
                cause = f"its part from {start:g} s to {end:g} s is reversed, repeated or too late"
                fix = f"Give parts in order of time, within the video's {duration:g} s."
                raise bad_input("the reel", cause, fix)
            last_end = end

        numbered = (names.LISTED_REELS.replace("*", str(number)) for number in count(1))
        name = next(name for name in numbered if not (self.path / name).exists())
        within = [(start, min(end, duration)) for start, end in spans]
        with self._outputs([name]).replacing(whole=False) as staging:
            cut_highlights(staging / name, self.source(), within)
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
        if not (self.path / names.MOVEMENT).exists() and not self.is_read_only:
            self._upgrade()
        return self.footage().movement.players()

    def source(self) -> Source:
        """Open the folder's copy of the video."""
        name = self.video_name()
        if name == names.ANNOTATED or not (self.path / name).exists():
            cause = f"it has no clean copy of the video {self.review().prediction.name}"
            raise bad_input(self.path, cause, "Predict that video into this folder again.")
        return open_source(self.path / name)

    def _changed(self, change: Change) -> Review:
        review = self.review()
        corrections = change(review).with_changes(revision=review.corrections.revision + 1)
        return replace(review, corrections=corrections)

    def _write_match(self, staging: Path, review: Review) -> None:
        write_match_files(staging, review, self.footage())
        for name in filter(self._is_input, match_file_names(review)):
            notice(f"{name} is the imported file, so it is left as it is.")
            (staging / name).unlink()

    def _write_videos(
        self, staging: Path, review: Review, wanted: Sequence[str], annotate: bool
    ) -> None:
        corrected = review.match.as_prediction()
        if annotate or names.ANNOTATED in wanted:
            players = self.footage().movement.players()
            render(staging / names.ANNOTATED, self.source(), players, corrected)
        for reel in possible_reels(review.allowed_labels):
            if reel.file_name not in wanted:
                continue
            spans = highlight_spans(reel.select(corrected.events), corrected.duration)
            if spans:
                cut_highlights(staging / reel.file_name, self.source(), spans)

    def _upgrade(self) -> None:
        """Give a folder of an earlier release today's form, which has no path and no GPS tag."""
        stored = Prediction.load(self.path / names.TIMELINE)
        if stored.original is None:
            self._clean(stored)
        self._add_movement()

    def _clean(self, stored: Prediction) -> None:
        """Write the timeline and the video again. This is the last time that the path is known."""
        origin = self.origin()
        footage = None
        with suppress(GarError):  # The original is gone.
            original = open_source(Path(stored.input), fps=self.footage().movement.fps)
            _, content = recording_of(original.path)
            fits = not origin.content and could_be_of(self.path, stored, original)
            if fits or content == origin.content:
                footage = original
                origin = Origin(command=names.COMMAND, input=stored.name, content=content)

        # What loses nothing but its private parts need not be set aside.
        outputs = replace(self._outputs([]), origin=origin)
        copy = names.copy_name(outputs, stored)
        renewed = {names.TIMELINE: self.path / names.TIMELINE}
        with suppress(GarError):  # The folder has no video that plays.
            footage = self.source()
            if footage.path.name == copy:
                renewed[copy] = footage.path
        outputs.take(renewed)

        with outputs.replacing(whole=False) as staging:
            if footage is not None:
                provide_video(staging / copy, footage, stored)
            known = Original(name=stored.name, hash=origin.content)
            cleaned = stored.model_copy(update={"input": copy, "original": known})
            cleaned.save(staging / names.TIMELINE)

    def _add_movement(self) -> None:
        """Make the players' movement from the track file, which is all that release 0.1 wrote."""
        tracks = self.path / names.TRACKS
        if (self.path / names.MOVEMENT).exists() or not tracks.exists():
            return
        try:
            source = self.source()
            players = TrackedVideo.from_file(source, tracks, court=None).players
        except GarError as error:
            notice(f"Warning: the players are drawn only at the events. {error}")
            return
        with self._outputs([names.MOVEMENT]).replacing(whole=False) as staging:
            write_movement(staging / names.MOVEMENT, players, self.review().prediction, source.fps)

    def _load(self) -> tuple[list[object], Review]:
        """Read the folder. The prediction's ``input`` becomes the path of the folder's video."""
        fingerprints = self._fingerprints()
        stored = Prediction.load(self.path / names.TIMELINE)
        original = stored.original or Original(name=stored.name, hash="")
        video = str(self.path / self.video_name())
        prediction = stored.model_copy(update={"input": video, "original": original})
        return fingerprints, Review.of(prediction, self.path)

    def _fingerprints(self) -> list[object]:
        paths = [self.path / names.TIMELINE, self.path / CORRECTIONS_FILE]
        return [(fingerprint(path), path.stat().st_ino) for path in paths if path.exists()]

    def _match_names(self) -> list[str]:
        every = match_file_names(self.review())
        return [name for name in every if not self._is_input(name)]

    def _is_input(self, name: str) -> bool:
        return any(is_same_place(self.path / name, path) for path in self.inputs)

    def origin(self) -> Origin:
        """Return the video that the timeline names, or else the one in the folder's record."""
        original = self.review().prediction.original
        assert original is not None
        origin = Origin(command=names.COMMAND, input=original.name, content=original.hash)
        if original.hash:
            return origin
        return OutputFolder(self.path, origin, []).earlier_origin() or origin

    def _outputs(self, written: Sequence[str]) -> OutputFolder:
        unrecorded = names.names_beside(self.path, self.review().prediction)
        return OutputFolder(self.path, self.origin(), written, (), unrecorded)
