"""Grouping clips into rallies, and holding some out."""

from gar.app.adapt import hold_out, split_at_pauses
from gar.datasets.clips import UNKNOWN_TIME, Clip


def clip(video, time):
    return Clip(f"{video}@{time}", video, time, "pass")


def names(rallies):
    return [[each.name for each in rally] for rally in rallies]


def test_a_rally_ends_after_80_frames_of_pause_and_with_its_video():
    clips = [clip("b", 7), clip("a", 6.5), clip("a", 0), clip("a", 3.2)]
    assert names(split_at_pauses(clips)) == [["a@0", "a@3.2"], ["a@6.5"], ["b@7"]]


def test_clips_without_times_stay_with_their_video():
    clips = [clip(video, UNKNOWN_TIME) for video in "aba"]
    assert [len(rally) for rally in split_at_pauses(clips)] == [2, 1]


def test_the_seed_chooses_a_quarter_of_the_rallies():
    rallies = [[clip(video, 0), clip(video, 1)] for video in "abcdefghijkl"]
    learned, held_out = hold_out(rallies, seed=0)

    assert len(held_out) == 3
    assert sorted(names(learned + held_out)) == names(rallies)
    assert hold_out(rallies, seed=0) == (learned, held_out)
    assert hold_out(rallies, seed=1) != (learned, held_out)


def test_none_of_three_rallies_is_held_out():
    rallies = [[clip(video, 0)] for video in "abc"]
    assert hold_out(rallies, seed=0) == (rallies, [])
