import av
import pytest

from gar import GarError
from gar.video.pyav import PyAVSource, declared_duration, main_stream, open_container
from tests.support import encode, numbered


def add_video_stream(output, width):
    stream = output.add_stream("libx264", 25)
    stream.width = width
    stream.height = 64
    return stream


def write_frames(output, stream):
    for number in range(5):
        frame = av.VideoFrame.from_ndarray(numbered(number, stream.width), format="rgb24")
        output.mux(stream.encode(frame))
    output.mux(stream.encode())


def test_the_main_stream_is_read_when_it_is_not_the_first(tmp_path):
    path = tmp_path / "two.mkv"
    with av.open(str(path), "w") as output:
        preview = add_video_stream(output, width=24)
        main = add_video_stream(output, width=96)
        main.disposition = av.stream.Disposition.default.value
        write_frames(output, preview)
        write_frames(output, main)

    assert PyAVSource(path).width == 96


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_the_declared_duration_is_found_in_each_container(tmp_path, suffix):
    path = encode(tmp_path / f"clip{suffix}", map(numbered, range(50)))
    with open_container(path) as container:
        stream = main_stream(container, path)
        assert declared_duration(container, stream) == pytest.approx(2.0)


def test_a_text_file_is_not_rendered_as_a_video(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("The second set starts at 12:30.\n" * 100)
    with pytest.raises(GarError, match=r"notes\.txt: it holds no video"):
        PyAVSource(path)
