import torch
from torch.testing import assert_close

from gar.core.noise import Noise
from gar.datasets.augment import change_camera, follow_camera, imitate_ball_tracker
from gar.datasets.settings import BallNoise, CameraNoise
from gar.models.ball import BALL_SIZE, STRETCH_CENTRES, TYPICAL_SPEED, describe_ball, in_sight

TIMES = torch.arange(-15, 16) / 25
STEPS = torch.tensor([-0.2, 0.0, 0.2])
BOXES = torch.tensor([[0.2, 0.5, 0.25, 0.7], [0.6, 0.6, 0.65, 0.8]]).expand(1, 3, 2, 4)
VISIBLE = torch.ones(1, 3, 2, dtype=torch.bool)
ASPECT = torch.tensor([2.0])
BODY_HEIGHT = 0.2

# It moves right at 3 body heights a second, and is on the first player's head at the key frame.
PATH = torch.stack([0.225 + 0.3 * TIMES, torch.full_like(TIMES, 0.5)], dim=-1)[None]


def describe(path=PATH, boxes=BOXES, visible=VISIBLE):
    return describe_ball(path, TIMES, STEPS, boxes, visible, ASPECT)


def tracked(settings, clips=2000):
    path = PATH.expand(clips, -1, -1)
    boxes = BOXES.expand(clips, -1, -1, -1)
    visible = VISIBLE.expand(clips, -1, -1)
    aspect = ASPECT.expand(clips)
    return imitate_ball_tracker(path, TIMES, boxes, visible, aspect, settings, Noise((0,)))


def test_the_velocity_is_in_body_heights_a_second():
    stretches = len(STRETCH_CENTRES)
    features, _ = describe()
    velocities = features[0, 1, -3 * stretches : -stretches].reshape(-1, 2)

    expected = torch.tensor([3 / TYPICAL_SPEED, 0]).log1p().expand(stretches, 2)
    assert_close(velocities, expected, atol=0.03, rtol=0)


def test_a_pan_or_a_zoom_changes_no_feature():
    moved, _ = describe(0.5 * PATH + 0.1, 0.5 * BOXES + 0.1)

    assert moved.shape == (1, 3, BALL_SIZE)
    assert_close(moved, describe()[0], atol=1e-4, rtol=0)


def test_a_missing_player_has_no_effect():
    boxes = torch.cat([BOXES, torch.full((1, 3, 1, 4), torch.nan)], dim=2)
    visible = torch.cat([VISIBLE, ~VISIBLE[:, :, :1]], dim=2)

    assert_close(describe(PATH, boxes, visible), describe())


def test_the_key_frame_alone_gives_the_players_of_every_step():
    only_key_frame = VISIBLE & (STEPS == 0)[:, None]

    assert_close(describe(visible=only_key_frame), describe())


def test_the_ball_is_missing_far_from_any_sighting_and_without_players():
    ends_early = PATH.masked_fill((TIMES > -0.1)[:, None], torch.nan)

    features, is_there = describe(ends_early)

    assert is_there.tolist() == [[True, True, False]]
    assert features.isfinite().all()
    assert not features[0, 2].any()
    _, without_players = describe(visible=~VISIBLE)
    assert not without_players.any()


def test_under_another_camera_the_ball_stays_with_its_player():
    camera = CameraNoise(zoom=0.3, tilt=0.2, perspective=0.3, pan=0.1)
    boxes = change_camera(BOXES, VISIBLE, ASPECT, camera, Noise((0,)))
    x1, y1, x2, y2 = boxes[0, 1, 0]

    path = follow_camera(PATH, BOXES, boxes, VISIBLE)

    assert_close(path[0, 15], torch.stack([(x1 + x2) / 2, y1]))
    assert_close(path.diff(dim=1), PATH.diff(dim=1) * (y2 - y1) / BODY_HEIGHT)


def test_by_default_the_tracker_makes_no_mistake():
    assert torch.equal(tracked(BallNoise(), clips=1), PATH)


def test_the_ball_is_hidden_wholly():
    seen = in_sight(tracked(BallNoise(hide=0.3)))

    assert torch.equal(seen.all(1), seen.any(1))
    assert abs(seen.float().mean() - 0.7) < 0.03


def test_either_flight_may_be_lost():
    seen = in_sight(tracked(BallNoise(one_flight=1)))

    assert (seen[:, 0] != seen[:, -1]).all()
    assert abs(seen[:, 0].float().mean() - 0.5) < 0.04


def test_gaps_take_part_of_a_path():
    seen = in_sight(tracked(BallNoise(gap=1)))

    assert seen.any(1).all()
    assert 0.6 < seen.float().mean() < 0.75


def test_jitter_is_alike_across_and_down():
    error = (tracked(BallNoise(jitter=0.1)) - PATH) * torch.tensor([ASPECT.item(), 1])

    expected = 0.1 * BODY_HEIGHT / 3**0.5  # each clip has a uniform share of the largest jitter
    assert_close(error.std((0, 1)), torch.full((2,), expected), rtol=0.05, atol=0)
