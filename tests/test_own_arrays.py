"""Features, poses, boxes and a ball of a user's own: trained from an .npz, and used in Python."""

from pathlib import Path

import numpy as np
import pytest

import gar
from gar.models.poses import with_poses
from tests.support import TINY

CLIPS, STEPS, ACTORS, JOINTS = 160, 3, 2, 5
QUICK = [
    *TINY,
    "model.latent={size: 8, width: 16}",
    "train.protocol=final",
    "train.classifier={epochs: 8, batch: 16, lr: 0.02}",
    "train.augment.hide=0",
]


def arrays(tells):
    """Random arrays of every kind. Only the one that ``tells`` says anything of the label."""
    random = np.random.default_rng(0)
    is_high = random.random(CLIPS) < 0.5
    shape = (CLIPS, STEPS, ACTORS)
    corners = random.uniform(0.3, 0.5, (*shape, 2))
    made = {
        "features": random.normal(size=(*shape, 2)),
        "poses": random.normal(0, 3, (*shape, JOINTS, 2)) + np.arange(JOINTS)[:, None] * 20,
        "boxes": np.concatenate([corners, corners + (0.1, 0.2)], axis=-1),
        "ball": random.uniform(0.5, 0.6, (CLIPS, STEPS, 2)),
    }
    made["poses"] += random.uniform(100, 1000, (*shape, 1, 2))  # people stand anywhere
    where, change = {
        "features": ((..., 0), 4),
        "poses": ((..., 0, 1), -40),
        "boxes": ((..., 3), 0.2),
        "ball": ((..., 1), -0.4),
    }[tells]
    made[tells][where][is_high] += change
    return made | {"label": np.where(is_high, "high", "low")}


@pytest.mark.parametrize(
    ("tells", "kept"),
    [
        ("features", "features"),
        ("poses", "poses"),
        ("poses", "poses features"),
        ("boxes", "boxes"),
        ("boxes", "features boxes"),
        ("ball", "features boxes ball"),
    ],
)
def test_each_array_is_learned_from_and_python_gives_what_the_test_does(tells, kept):
    stored = arrays(tells)
    given = {name: stored[name] for name in kept.split()}
    for name in given.keys() - {"ball"}:
        given[name][:, 0, 1] = np.nan  # an actor is missing at a step
    np.savez("own.npz", **given, label=stored["label"])
    run = gar.train("features", "own.npz", "run", QUICK)
    assert gar.evaluate(run, "own.npz")["mca"] > 90  # chance is 50

    gar.evaluate(run, "own.npz", split="all", out="all")
    tested = np.loadtxt("all/predictions.csv", delimiter=",", skiprows=1, usecols=(3, 4))
    if "boxes" in given:
        given["visible"] = np.isfinite(given["boxes"][..., 0])
    if kept == "boxes":
        given["aspect"] = 16 / 9
    predictor = gar.load(run)
    np.testing.assert_allclose(predictor.classify(**given), tested, atol=2e-4)

    clip = {name: values if name == "aspect" else values[7] for name, values in given.items()}
    encoding = predictor.encode(clip)
    assert encoding.latents.shape == (STEPS, ACTORS, 8)
    assert encoding.latents.any(-1).tolist() == [[True, False], [True, True], [True, True]]
    assert encoding.influence.sum() == pytest.approx(1)
    np.testing.assert_allclose(encoding.probabilities, tested[7], atol=2e-4)


def test_a_model_says_which_arrays_it_needs(capsys):
    stored = arrays("ball")
    np.savez("own.npz", **stored)
    np.savez("no_poses.npz", **{name: stored[name] for name in stored.keys() - {"poses"}})
    run = gar.train("features", "own.npz", "run", [*QUICK, "data.ball_source=tracked"])

    card = Path("run/README.md").read_text()
    assert r"poses \[3, 2, 5, 2]" in card
    (call,) = [line for line in card.splitlines() if ".classify(" in line]
    names = {name: values[0] for name, values in stored.items()} | {"predictor": gar.load(run)}
    exec(call, names)
    assert names["probabilities"].sum() == pytest.approx(1)

    # An .npz has no frames in which to track the ball, so its own counts as an annotation.
    assert "ball" in gar.evaluate(run, "own.npz")["annotations"]["testing"]
    assert "cannot follow" not in capsys.readouterr().err
    with pytest.raises(gar.GarError, match="poses"):
        gar.evaluate(run, "no_poses.npz")


def test_seeds_that_were_trained_otherwise_are_not_averaged():
    np.savez("own.npz", **arrays("features"))
    brief = [*QUICK, "train.classifier.epochs=1"]
    (row,) = gar.benchmark("features+tdrl", "own.npz", "table", brief, seeds=2)
    assert row["published_mca"] is None  # that figure is for the Volleyball dataset
    sides = ("table/features+tdrl", "table/features+tdrl/seed0")
    assert gar.compare(*sides, "own.npz")["a"]["mca_by_seed"] == row["mca_by_seed"]

    gar.benchmark("features+tdrl", "own.npz", "table", QUICK, seeds=1, overwrite=True)

    with pytest.raises(gar.GarError, match=r"seed1.*train\.classifier\.epochs"):
        gar.compare(*sides, "own.npz")


def test_a_pose_is_the_same_wherever_it_stands_and_an_unseen_joint_is_unknown():
    pose = np.random.default_rng(0).uniform(1, 2, (1, 1, JOINTS, 2))
    near, far = (with_poses(None, each, axes=2)[0, 0] for each in (pose, 50 * pose + 300))
    np.testing.assert_allclose(near[3:], far[3:], atol=1e-4)

    pose[0, 0, 1] = 0
    assert np.flatnonzero(np.isnan(with_poses(None, pose, axes=2))).tolist() == [5, 6]


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("boxes", lambda boxes: boxes * 720, "pixels"),
        ("boxes", lambda boxes: boxes[..., ::-1], "ends before it begins"),
        ("boxes", lambda boxes: boxes[:, :, :1], "'boxes'.*shape"),
        ("ball", lambda ball: ball * 720, "pixels"),
        ("ball", lambda ball: ball[:5], "'ball'.*shape"),
        ("poses", lambda poses: poses.swapaxes(-1, -2), "poses cannot have the shape"),
        ("poses", lambda poses: poses[:, :2], "different actors"),
    ],
)
def test_an_array_that_cannot_be_meant_is_refused(name, spoil, cause):
    stored = arrays("features")
    np.savez("own.npz", **stored | {name: spoil(stored[name])})
    with pytest.raises(gar.GarError, match=f"own.npz.*{cause}"):
        gar.train("features", "own.npz", "run", QUICK)


def test_a_model_asks_for_what_it_was_trained_on_and_ignores_the_rest():
    stored = arrays("features")
    np.savez("plain.npz", features=stored["features"], label=stored["label"])
    np.savez("boxed.npz", **{name: stored[name] for name in ("features", "boxes", "label")})
    plain, boxed = (gar.train("features", f"{n}.npz", n, QUICK) for n in ("plain", "boxed"))

    scores = [gar.evaluate(plain, file, split="all") for file in ("plain.npz", "boxed.npz")]
    assert scores[0]["calibration_error"] == scores[1]["calibration_error"]
    with pytest.raises(gar.GarError, match="needs boxes"):
        gar.evaluate(boxed, "plain.npz")
    with pytest.raises(gar.GarError, match="cannot read a video"):
        gar.load(plain).predict("match.mp4")
