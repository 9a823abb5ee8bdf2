from pathlib import Path

import pytest

from gar import GarError
from gar.app.score import read_labelled_videos
from gar.core.sport import GENERIC
from gar.volleyball.sport import VOLLEYBALL


def read(rows, labels=VOLLEYBALL.labels, sport=VOLLEYBALL):
    folder = Path("footage")
    folder.mkdir()
    (folder / "a.mp4").touch()
    (folder / "b.mp4").touch()
    table = folder / "events.csv"
    table.write_text("\n".join(["video,time,label", *rows]))
    return read_labelled_videos(table, labels, sport)


def test_rows_are_gathered_by_video_in_order_of_time():
    first, second = read(["b.mp4,1:02,Far pass", "a.mp4,3,r-set", "b.mp4,1.5,near_serve"])

    assert (first.name, first.view, first.moments) == ("a.mp4", "side", [(3, "right_set")])
    assert first.path == Path("footage/a.mp4").resolve()
    assert second.view == "end"
    assert second.moments == [(1.5, "near_serve"), (62, "far_pass")]


def test_labels_of_both_views_imply_neither():
    (video,) = read(["a.mp4,1,left_set", "a.mp4,2,near_set"])
    assert video.view is None


def test_an_unknown_label_is_refused_with_its_line_and_the_nearest_label():
    message = (
        r"events\.csv, line 3: the model has no label 'far_spkie'\. Did you mean 'far_spike'\? "
        r"The table has 1 more faulty line"
    )
    with pytest.raises(GarError, match=message):
        read(["a.mp4,1,left_set", "a.mp4,2,far_spkie", "c.mp4,2,left_set"])


@pytest.mark.parametrize("label", ["left_serve", "near_attack"])
def test_another_sport_has_only_the_model_s_labels(label):
    with pytest.raises(GarError, match=f"the model has no label '{label}'"):
        read([f"a.mp4,1,{label}"], ["left_attack", "right_attack"], GENERIC)


def test_a_table_without_rows_is_refused():
    with pytest.raises(GarError, match=r"events\.csv: it has no rows"):
        read([])
