"""Resuming a toy run from its checkpoint, and its log."""

import json
from contextlib import closing

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gar import GarError
from gar.core.tensors import load_tensors
from gar.training.checkpoint import Checkpointer
from gar.training.loop import fit
from tests.training.toy import (
    EPOCHS,
    STEPS_PER_EPOCH,
    Killed,
    Regression,
    make_checkpointer,
    make_stage,
    scripted_validation,
    weights_of,
)

STEPS = EPOCHS * STEPS_PER_EPOCH


def run(folder, killed_at=None, **options):
    objective = Regression(killed_at)
    fit(make_stage(objective, **options), make_checkpointer(folder), seed=0)
    return objective


def read_checkpoint(folder):
    return load_tensors(folder / "checkpoint.safetensors", "gar-checkpoint", 1)


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
@pytest.mark.parametrize("killed_at", [1, 3, STEPS_PER_EPOCH, STEPS_PER_EPOCH + 1, STEPS - 1])
def test_a_killed_run_resumes_to_the_weights_and_metrics_of_an_unbroken_one(
    tmp_path, killed_at, optimizer
):
    unbroken = run(tmp_path / "unbroken", optimizer=optimizer)
    with pytest.raises(Killed):
        run(tmp_path / "broken", killed_at, optimizer=optimizer)
    resumed = run(tmp_path / "broken", optimizer=optimizer)

    assert resumed.steps[0].index == killed_at - 1
    assert torch.equal(weights_of(resumed), weights_of(unbroken))
    expected_metrics = (tmp_path / "unbroken/metrics.jsonl").read_text()
    assert (tmp_path / "broken/metrics.jsonl").read_text() == expected_metrics


def test_the_best_epoch_outlives_a_kill(tmp_path):
    unbroken = run(None, validate=scripted_validation([1, 2, 3]))
    with pytest.raises(Killed):
        run(tmp_path, killed_at=STEPS - 1, validate=scripted_validation([1, 2]))
    resumed = run(tmp_path, validate=scripted_validation([3]))
    assert torch.equal(weights_of(resumed), weights_of(unbroken))


def test_a_finished_stage_gets_its_weights_back_without_training(tmp_path):
    first = run(tmp_path, validate=scripted_validation([1, 2, 3]))
    again = run(tmp_path)
    assert again.steps == []
    assert torch.equal(weights_of(again), weights_of(first))


def run_two_stages(folder, killed_at=None):
    """Train one module twice. Only the second stage can be killed."""
    objective = Regression()
    checkpointer = make_checkpointer(folder)
    fit(make_stage(objective, "first", scripted_validation([1, 2, 3])), checkpointer, seed=0)
    objective.killed_at = killed_at
    fit(make_stage(objective, "second"), checkpointer, seed=0)
    return objective


@pytest.mark.parametrize(("killed_at", "steps_left"), [(0, STEPS), (6, STEPS - 5)])
def test_a_run_killed_in_its_second_stage_skips_the_first(tmp_path, killed_at, steps_left):
    with pytest.raises(Killed):
        run_two_stages(tmp_path, killed_at)
    resumed = run_two_stages(tmp_path)
    assert len(resumed.steps) == steps_left
    assert torch.equal(weights_of(resumed), weights_of(run_two_stages(None)))


def test_a_stage_does_not_end_on_the_best_weights_of_the_stage_before():
    after_first = run(None, name="first", validate=scripted_validation([1, 2, 3]))
    assert not torch.equal(weights_of(run_two_stages(None)), weights_of(after_first))


def test_the_first_step_is_saved_and_the_next_save_waits_for_its_time(tmp_path):
    checkpointer = make_checkpointer(tmp_path, checkpoint_seconds=3600)
    with pytest.raises(Killed):
        fit(make_stage(Regression(killed_at=5)), checkpointer, seed=0)
    _, header = read_checkpoint(tmp_path)
    assert header["position"]["step"] == 0


def test_a_checkpoint_has_the_keys_of_version_1(tmp_path):
    with pytest.raises(Killed):
        run(tmp_path, killed_at=6, optimizer="muon", validate=scripted_validation([1]))
    tensors, header = read_checkpoint(tmp_path)
    assert set(header["position"]) == {"stage", "step", "finished", "history", "sums", "scaler"}
    assert tensors.keys() >= {
        "weights.output.bias",
        "best.output.bias",
        "optimizer0.0.exp_avg",
        "optimizer1.0.momentum",
    }


def test_the_loss_scale_is_restored(tmp_path):
    for scale in (8.0, 1024.0):
        scaler = torch.amp.GradScaler("cpu", init_scale=scale)
        checkpointer = make_checkpointer(tmp_path)
        checkpointer.begin_stage("toy", Regression(), [], scaler)
        checkpointer.save_if_due(Regression(), [], scaler)
    assert scaler.get_scale() == 8


def test_a_checkpoint_of_another_model_is_refused(tmp_path):
    run(tmp_path)
    other = Regression()
    other.output = torch.nn.Linear(1, 1)
    with pytest.raises(GarError, match=r"checkpoint\.safetensors.*output\.weight"):
        fit(make_stage(other), make_checkpointer(tmp_path), seed=0)


def test_without_a_folder_nothing_is_written(tmp_path):
    run(None)
    assert list(tmp_path.iterdir()) == []


def test_only_the_main_process_writes(tmp_path):
    runtime = make_checkpointer(tensorboard=True).runtime
    runtime.is_main = False
    fit(make_stage(Regression()), Checkpointer(runtime, tmp_path), seed=0)
    assert list(tmp_path.iterdir()) == []


HISTORY = [
    {"stage": "latent", "epoch": 1, "loss": 7.5},
    {"stage": "latent", "epoch": 2, "loss": 6.0},
]


def test_each_epoch_is_one_line_and_one_point_of_a_curve(tmp_path):
    with closing(make_checkpointer(tmp_path, tensorboard=True)) as checkpointer:
        for record in HISTORY:
            checkpointer.log(record)

    lines = (tmp_path / "metrics.jsonl").read_text().splitlines()
    assert [json.loads(line) for line in lines] == HISTORY

    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert events.Tags()["scalars"] == ["latent/loss"]
    curve = [(point.step, point.value) for point in events.Scalars("latent/loss")]
    assert curve == [(1, 7.5), (2, 6.0)]


def test_a_file_in_the_way_of_tensorboard_is_named(tmp_path):
    (tmp_path / "tensorboard").touch()
    with pytest.raises(GarError, match="tensorboard"):
        make_checkpointer(tmp_path, tensorboard=True).log(HISTORY[0])
