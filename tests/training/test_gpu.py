"""A GPU and a CPU agree. These tests need no download, and skip on a machine without CUDA."""

import json
from pathlib import Path

import pytest
import torch

import gar
from gar.core.noise import Noise
from gar.identify.experiment import identify
from gar.identify.settings import load_experiment
from gar.training.losses import ClassifierObjective
from tests.support import SMALL_BACKBONE, TINY, moving_blobs
from tests.training.runs import SAVE_EVERY_STEP, killed_at

QUICK = [*TINY, *SMALL_BACKBONE, "actors.ball={frames: 5}", "train.augment.frames=1"]
RECIPES = ["volleyball", "volleyball-paper"]

# With the CPU in the GPU's place, a machine without CUDA still checks the tests themselves.
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


@pytest.fixture
def same_noise(monkeypatch):
    """For one seed, CUDA draws other numbers than the CPU, which moves a tiny run's loss by 9%."""

    def drawn_on_the_host(key, total, rows=slice(None)):
        generator = torch.Generator().manual_seed(hash(key))
        return Noise(total=total, rows=rows, generator=generator)

    monkeypatch.setattr("gar.training.loop.Noise", drawn_on_the_host)
    monkeypatch.setattr("gar.identify.fitting.Noise", drawn_on_the_host)


def losses_of(recipe, data, folder, runtime):
    in_float32 = f"runtime={{precision: fp32, {runtime}}}"
    gar.train(recipe, data, folder, [*QUICK, "data.boxes=annotated", SAVE_EVERY_STEP, in_float32])
    records = Path(folder, "metrics.jsonl").read_text().splitlines()
    return [record["loss"] for record in map(json.loads, records) if "loss" in record]


@on_each_device
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.usefixtures("same_noise")
def test_a_recipe_has_the_losses_that_it_has_on_the_host(simulated, recipe, device):
    on_host = losses_of(recipe, simulated, "host", "device: cpu, decode: host")
    on_device = losses_of(recipe, simulated, "device", f"device: {device}, decode: device")
    assert len(on_host) == 4
    assert on_device == pytest.approx(on_host, rel=0.05)


@pytest.mark.gpu
@pytest.mark.parametrize(("first", "second"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
@pytest.mark.usefixtures("same_noise")
def test_a_killed_run_resumes_on_either_device(simulated, first, second):
    unbroken = losses_of("volleyball", simulated, "unbroken", "device: cpu")
    with killed_at(ClassifierObjective, "forward", call=5):
        losses_of("volleyball", simulated, "killed", f"device: {first}")
    resumed = losses_of("volleyball", simulated, "killed", f"device: {second}")
    assert resumed == pytest.approx(unbroken, rel=0.05)


@pytest.mark.gpu
@pytest.mark.parametrize("method", ["intermittent", "interlatent-inferred", "nctrl-a", "tdrl"])
@pytest.mark.usefixtures("same_noise")
def test_an_identifiability_experiment_has_the_result_that_it_has_on_a_cpu(method):
    def result_on(device):
        brief = f"train={{steps: 10, restarts: 1, repair: false, device: {device}}}"
        return identify(load_experiment(method, [brief, "process.sequences=300"]))

    on_cpu = result_on("cpu")
    on_gpu = result_on("cuda")
    assert on_gpu["mcc"] == pytest.approx(on_cpu["mcc"], abs=0.01)
    assert on_gpu["chosen"] == pytest.approx(on_cpu["chosen"], rel=0.01)


@pytest.mark.gpu
def test_compiling_the_backbone_does_not_change_the_losses(simulated):
    plain = losses_of("volleyball", simulated, "plain", "device: cuda")
    compiled = losses_of("volleyball", simulated, "compiled", "device: cuda, compile: true")
    assert compiled == pytest.approx(plain, rel=0.05)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_model_trained_on_a_gpu_scores_alike_on_a_cpu(simulated, precision):
    detector = "actors.detector={name: random, height: 64}"
    runtime = f"runtime={{device: cuda, precision: {precision}, workers: 2}}"
    run = gar.train("volleyball", simulated, "run", [*QUICK, detector, runtime])

    on_gpu = gar.evaluate(run, simulated, ["runtime={device: cuda, precision: fp32}"])
    on_cpu = gar.evaluate(run, simulated, ["runtime={device: cpu, precision: fp32}"])
    assert on_gpu["mca"] == on_cpu["mca"]


@pytest.mark.gpu
def test_prediction_runs_on_a_gpu(tmp_path, blobs):
    video = moving_blobs(tmp_path / "blobs.mp4", seconds=1)
    on_gpu = gar.load(device="cuda", players="everyone").predict(video, view="side")
    on_cpu = gar.load(device="cpu", players="everyone").predict(video, view="side")
    assert on_gpu.label == on_cpu.label
