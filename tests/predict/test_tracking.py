import numpy as np
import pytest
from PIL import Image

from gar.core.errors import GarError
from gar.perception.pipeline import TrackingPipeline
from gar.perception.players import Court
from gar.perception.settings import DetectorSettings
from gar.perception.tracker import IoUTracker
from gar.predict.tracking import TrackedVideo, track_video
from gar.video.read import open_source
from tests.support import BlobDetector, moving_blobs

FRAMES = 30
DETECTIONS = 6  # in those frames, at 25 frames and 5 detections a second
FRAME_TIMES = pytest.approx(np.arange(FRAMES) / 25)


class LeftToRight:
    """A user's tracker that states no identity."""

    def update(self, detections, frame, previous):
        return detections.boxes[:, 0].argsort().argsort()


class NamedLeftToRight(LeftToRight):
    identity = "left to right"


def make_pipeline(tracker=None, detector_identity="blobs", interrupt_at=None):
    detector = BlobDetector()
    detector.identity = detector_identity
    detector.interrupt_at = interrupt_at
    settings = DetectorSettings(players="everyone", rate=5)
    return TrackingPipeline(settings, detector, tracker or IoUTracker())


def as_json(tracks):
    return [state.to_json() for state in tracks.states]


@pytest.fixture
def source(tmp_path):
    return open_source(moving_blobs(tmp_path / "video.mp4", FRAMES / 25))


def logs_in(folder):
    return list(folder.glob(".gar/*.jsonl"))


def test_there_is_a_state_for_each_detection_and_a_time_for_each_frame(source):
    tracks = track_video(source, make_pipeline(), None)
    assert tracks.complete
    assert [state.time for state in tracks.states] == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 1])
    assert list(tracks.times) == FRAME_TIMES


def test_ctrl_c_keeps_the_frames_up_to_the_last_state(source):
    tracks = track_video(source, make_pipeline(interrupt_at=3), None)
    assert not tracks.complete
    assert len(tracks.states) == 2
    assert list(tracks.times) == pytest.approx([0, 0.04, 0.08, 0.12, 0.16, 0.2])


@pytest.mark.parametrize("tracker", [IoUTracker(), NamedLeftToRight()])
def test_a_complete_log_is_reused(source, tmp_path, tracker):
    first = track_video(source, make_pipeline(tracker), tmp_path)
    pipeline = make_pipeline(tracker)
    second = track_video(source, pipeline, tmp_path)
    assert pipeline.detector.calls == 0
    assert second.complete
    assert as_json(second) == as_json(first)
    assert second.times == first.times


@pytest.mark.parametrize(
    ("tracker", "calls"),
    [
        pytest.param(IoUTracker(), DETECTIONS - 2, id="carried on"),
        pytest.param(NamedLeftToRight(), DETECTIONS, id="started again"),
    ],
)
def test_a_partial_log_is_carried_on_only_by_a_pipeline_that_can_resume(
    source, tmp_path, tracker, calls
):
    whole = track_video(source, make_pipeline(tracker), tmp_path)
    (log,) = logs_in(tmp_path)
    whole_log = log.read_bytes()
    log.unlink()

    track_video(source, make_pipeline(tracker, interrupt_at=3), tmp_path)
    pipeline = make_pipeline(tracker)
    tracks = track_video(source, pipeline, tmp_path)
    assert pipeline.detector.calls == calls
    assert as_json(tracks) == as_json(whole)
    assert list(tracks.times) == FRAME_TIMES
    assert log.read_bytes() == whole_log


@pytest.mark.parametrize("nameless", [{"detector_identity": None}, {"tracker": LeftToRight()}])
def test_without_an_identity_the_log_is_neither_read_nor_written(source, tmp_path, nameless):
    track_video(source, make_pipeline(**nameless), tmp_path)
    assert not logs_in(tmp_path)

    pipeline = make_pipeline(**nameless)
    assert track_video(source, pipeline, tmp_path).complete
    assert pipeline.detector.calls == DETECTIONS


def test_the_log_of_another_detector_is_replaced(source, tmp_path):
    track_video(source, make_pipeline(detector_identity="old"), tmp_path)
    for calls in (DETECTIONS, 0):
        pipeline = make_pipeline(detector_identity="new")
        track_video(source, pipeline, tmp_path)
        assert pipeline.detector.calls == calls


def test_the_log_of_a_video_that_has_changed_is_replaced(source, tmp_path):
    track_video(source, make_pipeline(), tmp_path)
    shorter = open_source(moving_blobs(source.path, seconds=0.4))
    assert len(track_video(shorter, make_pipeline(), tmp_path).times) == 10


@pytest.mark.parametrize("ending", [b"", b"not json\n"], ids=["no line end", "damaged"])
def test_tracking_carries_on_from_the_last_good_line(source, tmp_path, ending):
    track_video(source, make_pipeline(), tmp_path)
    (log,) = logs_in(tmp_path)
    whole_log = log.read_bytes()
    first, second, *_ = whole_log.splitlines(keepends=True)
    log.write_bytes(first + second.rstrip() + ending)

    pipeline = make_pipeline()
    track_video(source, pipeline, tmp_path)
    assert pipeline.detector.calls == DETECTIONS - 1
    assert log.read_bytes() == whole_log


def test_a_log_that_cannot_be_written_is_reported(source, tmp_path):
    with pytest.raises(GarError, match=r"\.jsonl: cannot write it"):
        track_video(source, make_pipeline(), tmp_path / "missing")


def test_a_fault_of_the_video_is_logged_once(source, tmp_path):
    folder = tmp_path / "frames"
    folder.mkdir()
    for number, frame in enumerate(source.frames()):
        Image.fromarray(frame.image).save(folder / f"{number}.jpg")
    (folder / "2.jpg").write_text("damaged")

    track_video(open_source(folder), make_pipeline(), tmp_path)
    (warning,) = track_video(open_source(folder), make_pipeline(), tmp_path).warnings
    assert "2.jpg" in warning


@pytest.mark.parametrize(
    ("court", "ids"), [(None, [1, 2]), (Court.parse("0,0 160,0 160,180 0,180"), [1])]
)
def test_a_track_file_gives_the_people_on_the_court(source, tmp_path, court, ids):
    path = tmp_path / "tracks.txt"
    path.write_text("1,1,20,60,16,40\n1,2,260,60,16,40\n99,1,20,60,16,40\n")
    video = TrackedVideo.from_file(source, path, court)
    tracks = video.tracks
    assert tracks.complete
    assert list(tracks.times) == FRAME_TIMES
    assert video.players.at(0).ids.tolist() == ids
    assert tracks.warnings == ["tracks.txt: it goes on to frame 99, and the video has 30"]
