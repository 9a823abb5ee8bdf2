from gar.app.examples import example_prediction
from gar.app.report import provide_video
from gar.video.read import open_source
from tests.support import encode, numbered, packets_of


def test_a_video_that_browsers_play_is_copied_and_not_converted(tmp_path):
    video = encode(tmp_path / "match.mp4", map(numbered, range(10)))
    provided = tmp_path / "out/video.mp4"

    provide_video(provided, open_source(video), example_prediction(rallies=1))

    assert packets_of(provided) == packets_of(video)
    assert not provided.samefile(video)


def test_an_interrupted_prediction_does_not_wait_for_a_conversion(tmp_path):
    video = encode(tmp_path / "match.avi", map(numbered, range(10)), codec="mpeg4")
    interrupted = example_prediction(rallies=1).model_copy(update={"complete": False})
    provided = tmp_path / "out/video.mp4"

    provide_video(provided, open_source(video), interrupted)

    assert not provided.exists()
