import numpy as np
import pytest

from gar.training.losses import TEMPERATURE_BOUNDS, validation_metrics


def test_the_temperature_makes_the_confidence_equal_the_accuracy():
    logits = np.array([[2.0, 0.0]] * 4)
    metrics = validation_metrics(logits, labels=np.array([0, 0, 0, 1]))

    # Three of four are right, and sigmoid(2 / temperature) is 3/4 at this temperature.
    assert metrics["temperature"] == pytest.approx(2 / np.log(3), abs=1e-3)
    assert metrics["val_loss"] == pytest.approx(-np.log([0.75, 0.75, 0.75, 0.25]).mean())
    assert metrics["val_mca"] == 75


def test_clips_that_are_all_right_do_not_drive_the_temperature_to_zero():
    metrics = validation_metrics(np.eye(2), labels=np.array([0, 1]))
    assert metrics["temperature"] == pytest.approx(min(TEMPERATURE_BOUNDS), abs=1e-3)
