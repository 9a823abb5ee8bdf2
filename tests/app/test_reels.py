import pytest

from gar import Event, GarError
from gar.app.videos import Reel, choose_reels
from gar.core.sport import GENERIC
from gar.volleyball.sport import VOLLEYBALL


def volleyball_reels(names):
    return choose_reels(names, VOLLEYBALL.labels, VOLLEYBALL)


def test_a_word_chooses_every_label_that_has_it():
    in_both_views = ["left_spike", "right_spike", "near_spike", "far_spike"]
    assert volleyball_reels(["spike"]) == [Reel("spike", in_both_views)]


def test_the_sides_of_the_end_view_can_be_chosen():
    near, near_spike = volleyball_reels(["near", "Near spike"])
    assert near.labels == ["near_set", "near_spike", "near_pass", "near_winpoint"]
    assert near_spike == Reel("near_spike", ["near_spike"])


def test_a_sport_with_one_view_has_no_near_side():
    with pytest.raises(GarError, match="--clips near: the model has no such label"):
        choose_reels(["near"], ["left_attack", "right_attack"], GENERIC)


def test_a_whole_label_chooses_itself_alone():
    reels = choose_reels(["shot"], ["shot", "blocked_shot"], GENERIC)
    assert reels == [Reel("shot", ["shot"])]


def test_two_spellings_of_a_label_make_one_reel():
    assert volleyball_reels(["r-spike", "right_spike"]) == [Reel("right_spike", ["right_spike"])]


def test_a_lone_name_needs_no_list():
    assert volleyball_reels("spike") == volleyball_reels(["spike"])


def test_part_of_a_word_is_refused_with_the_whole_word():
    with pytest.raises(GarError, match=r"--clips spik: .* Did you mean 'spike'\?"):
        volleyball_reels(["spik"])


def test_a_reel_selects_the_events_with_its_labels():
    labels = ["left_spike", "left_set", "right_spike"]
    events = [Event(time=1, start=0, end=2, label=label, confidence=1) for label in labels]
    (reel,) = volleyball_reels(["spike"])
    assert reel.select(events) == [events[0], events[2]]


def test_any_label_makes_a_short_file_name_in_the_results_folder():
    assert Reel("serve / ace", []).file_name == "highlights-serve_ace.mp4"
    assert len(Reel("x" * 300, []).file_name) < 100
