"""Registering a sport, and choosing one by its labels."""

from dataclasses import replace

import pytest

from gar import GarError, Sport, register_sport
from gar.core.sport import GENERIC, SPORTS, choose_sport
from gar.volleyball.sport import VOLLEYBALL

pytestmark = pytest.mark.usefixtures("empty_registries")

FUTSAL = Sport("futsal", labels=("left_shot", "right_shot", "corner"))

BAD_FIELDS = [
    ({"name": None}, "None"),
    ({"name": "everyone"}, "'everyone'"),
    ({"labels": "corner"}, "its labels"),
    ({"labels": ("Corner kick",)}, "'Corner kick'.*'corner_kick'"),
    ({"actions": "run"}, "actions"),
    ({"mirror_pairs": ("left_shot", "right_shot")}, "mirror_pairs"),
    ({"mirror_pairs": {"left_shot": "right_shot"}}, "mirror_pairs"),
    ({"mirror_pairs": [FUTSAL.labels]}, "mirror_pairs"),
    ({"mirror_pairs": [(0, 1)]}, "mirror_pairs"),
    ({"mirror_pairs": [("left_shot", "rigth_shot")]}, "'rigth_shot'.*'right_shot'"),
    (
        {"mirror_pairs": [("left_shot", "right_shot"), ("left_shot", "corner")]},
        "'left_shot'.*mirror_pairs",
    ),
    ({"merged_classes": [("left_shot", "shot")]}, "merged_classes"),
    ({"merged_classes": {"shot": ["left_shot", "right_shot"]}}, "merged_classes"),
]


class Forgetful(Sport):
    def apply_rules(self, events, labels):
        events.sort(key=lambda event: event.time)


@pytest.mark.parametrize(
    ("sport", "message"),
    [
        (Forgetful, "Forgetful.*instance"),
        ("futsal", "str.*gar.Sport"),
        (Forgetful("futsal"), "'futsal'.*apply_rules.*NoneType"),
        *[(replace(FUTSAL, **fields), message) for fields, message in BAD_FIELDS],
    ],
)
def test_a_sport_that_cannot_work_is_refused(sport, message):
    with pytest.raises(GarError, match=message):
        register_sport(sport)
    assert list(SPORTS) == ["generic", "volleyball", "nba"]


def test_lists_do_as_well_as_tuples_and_pairs_need_no_labels():
    sport = Sport("futsal", mirror_pairs=[["left_shot", "right_shot"]], actions=["run"])
    register_sport(sport)
    assert choose_sport("futsal", []) is sport


def test_the_sport_with_the_most_labels_is_chosen_if_it_has_more_than_half():
    handball = Sport("handball", labels=(*FUTSAL.labels, "penalty"))
    register_sport(FUTSAL)
    register_sport(handball)

    assert choose_sport(None, ["Left shot", "corner", "penalty"]) is handball
    assert choose_sport(None, ["penalty", "dance"]) is GENERIC
    assert choose_sport(None, []) is GENERIC


def test_a_tie_is_for_the_user_to_break():
    beach = replace(VOLLEYBALL, name="beach")
    register_sport(beach)

    with pytest.raises(GarError, match=r"data\.sport: .*'volleyball'.*'beach'"):
        choose_sport(None, VOLLEYBALL.labels)
    assert choose_sport("beach", VOLLEYBALL.labels) is beach
