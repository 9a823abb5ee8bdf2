import pytest


@pytest.fixture(autouse=True)
def _untimed(monkeypatch):
    """Times belong to benchmarks. These tests check only that both sides do the same work."""
    monkeypatch.setattr("gar.cli.speed_training.seconds", lambda job, repeats=1: 1.0)


def test_the_fast_backbone_gives_the_plain_one_s_features(gar, monkeypatch):
    monkeypatch.setattr("gar.cli.speed_training.FRAMES", 1)
    result = gar("speed", "features", "--random-weights", "--json").json
    assert result["features"]["least_cosine"] > 0.99


def test_the_fast_prior_gives_the_plain_one_s_density(gar):
    result = gar("speed", "prior", "--json").json
    assert result["prior"]["largest_difference"] < 1e-5
