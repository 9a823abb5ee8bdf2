import pytest

from gar.app.datavolley import read_dvw
from gar.app.match import ReviewedRally, Teams
from gar.app.scoreboard import keep_score, team_figures
from tests.app.matches import match_of, rally

WINNERS = {"l": "left", "r": "right", "?": None}


def score(letters, opens_set=None, swaps_ends=None, **teams):
    rallies = []
    for index, letter in enumerate(letters):
        flags = {"opens_set": index == opens_set, "swaps_ends": index == swaps_ends}
        rallies.append(ReviewedRally(start=index, end=index, winner=WINNERS[letter], **flags))
    return keep_score(rallies, Teams(**teams))


def test_a_set_needs_a_lead_of_two():
    *_, advantage, won, following = score("lr" * 25 + "lll")

    assert (advantage.points, advantage.sets) == ((26, 25), (0, 0))
    assert (won.points, won.sets, won.set_number, won.left_team) == ((27, 25), (1, 0), 1, 0)
    assert (following.points, following.set_number, following.left_team) == ((0, 1), 2, 1)


@pytest.mark.parametrize(
    ("best_of", "sets_before", "sets"),
    [(5, (2, 2), (3, 2)), (3, (1, 1), (2, 1)), (5, (1, 1), (1, 1)), (1, (0, 0), (0, 0))],
)
def test_only_a_deciding_set_ends_at_15(best_of, sets_before, sets):
    (last,) = score("l", best_of=best_of, sets_before=sets_before, points_before=(14, 3))

    assert last.sets == sets


def test_the_ends_change_once_when_a_team_first_has_8_in_the_deciding_set():
    standings = score("lll", sets_before=(2, 2), points_before=(7, 7))

    assert [each.points for each in standings] == [(8, 7), (8, 8), (8, 9)]
    assert [each.left_team for each in standings] == [0, 1, 1]


def test_the_ends_do_not_change_at_8_in_another_set():
    assert {each.left_team for each in score("l" * 10)} == {0}


def test_an_unknown_winner_gives_no_point_and_the_score_stays_unsure():
    standings = score("l?ll")

    assert [each.points for each in standings] == [(1, 0), (1, 0), (2, 0), (3, 0)]
    assert [each.is_sure for each in standings] == [True, False, False, False]
    assert [each.server for each in standings] == [None, 0, None, 0]


def test_a_set_that_is_opened_early_gives_the_last_to_its_leader():
    last = score("lrrl", opens_set=3)[-1]

    assert (last.set_number, last.sets, last.points) == (2, (0, 1), (0, 1))
    assert (last.left_team, last.server, last.is_sure) == (1, None, False)


@pytest.mark.parametrize("index", [0, 25])
def test_opening_a_set_that_begins_anyway_changes_nothing(index):
    assert score("l" * 27, opens_set=index) == score("l" * 27)


def test_swapped_ends_hold_from_their_rally_on():
    assert [each.winner for each in score("lll", swaps_ends=1)] == [0, 1, 1]


def test_a_swap_between_sets_keeps_the_teams_where_they_were():
    assert score("l" * 26, swaps_ends=25)[-1].left_team == 0


def test_a_match_can_begin_in_the_middle_of_a_set():
    first, second = score("ll", sets_before=(1, 0), points_before=(20, 24), first_starts_left=False)

    assert (first.set_number, first.points, first.sets) == (2, (20, 25), (1, 1))
    assert (second.set_number, second.points, second.is_sure) == (3, (1, 0), True)


@pytest.mark.parametrize(
    ("name", "scores"),
    [
        ("match_1", [(25, 20), (18, 25), (25, 15), (19, 25), (15, 6)]),
        ("match_2", [(25, 21), (22, 25), (22, 25), (25, 21), (12, 15)]),
    ],
)
def test_the_winners_of_a_real_match_give_its_set_scores(real, name, scores):
    match = read_dvw(real / "scout" / f"{name}.dvw")
    rallies = []
    has_changed_ends = False
    for index, scouted in enumerate(match.rallies):
        home_is_left = (scouted.set_number % 2 == 1) != has_changed_ends
        side = "left" if home_is_left == (scouted.winner == 0) else "right"
        rallies.append(ReviewedRally(start=index, end=index, winner=side))
        has_changed_ends = scouted.set_number == 5 and max(scouted.points) >= 8

    standings = keep_score(rallies, Teams())

    assert list({each.set_number: each.points for each in standings}.values()) == scores
    assert list(match.set_scores.values()) == scores
    assert [each.points for each in standings] == [each.points for each in match.rallies]
    assert standings[-1].sets == match.sets_won


def test_each_figure_leads_to_its_rallies_or_events():
    marks = [
        *[(2, "right_pass"), (3, "right_spike"), (4, "right_winpoint")],  # a kill
        *[(12, "left_spike"), (13, "right_spike"), (15, "left_pass")],  # dug, and then lost
        (22, "right_spike"),  # out
        (32, "right_spike"),  # not seen to the end
    ]
    rallies = [
        rally(1, 5, "left", "right"),
        rally(11, 16, "right", "right"),
        rally(21, 25, None, "left"),
        rally(31, 35, "left", None),
    ]

    side_outs, breaks, attacks, kills, length = team_figures(match_of(marks, rallies), team=1)

    assert (side_outs.text, side_outs.rallies) == ("100% (1 of 1)", [0])
    assert (breaks.text, breaks.rallies) == ("50% (1 of 2)", [1])
    assert (attacks.text, attacks.events) == ("4", [1, 4, 6, 7])
    assert (kills.text, kills.events) == ("1 (25%)", [1])
    assert (length.text, length.rallies) == ("2.5 touches, 3.0 s", [0, 1])


def test_a_match_without_rallies_has_no_rates():
    texts = [figure.text for figure in team_figures(match_of([], []), team=0)]

    assert texts == ["none", "none", "0", "0", "none"]
