import shutil

import pytest

from gar import GarError
from gar.training.losses import LatentObjective
from gar.training.run import train
from tests.support import TINY
from tests.training.runs import SAVE_EVERY_STEP, killed_at, tiny_config


@pytest.fixture
def unfinished(simulated, tmp_path):
    """The folder of a run that was killed after its first checkpoint."""
    folder = tmp_path / "run"
    with killed_at(LatentObjective, "forward", call=2):
        train(tiny_config(SAVE_EVERY_STEP), simulated, folder)
    return folder


def test_a_run_is_not_overwritten_unless_asked(simulated, gar, tmp_path):
    command = ["train", "volleyball-boxes", "--data", simulated, "--out", "run", *TINY, "--json"]
    first = gar(*command, "runtime.tensorboard=true")
    model = tmp_path / first.json["model"]
    first_weights = model.read_bytes()
    assert list((tmp_path / "run/tensorboard").glob("events.*"))
    assert not (tmp_path / "run/checkpoint.safetensors").exists()

    assert "finished run" in gar(*command).error
    assert "other settings (train.seed)" in gar(*command, "--seed", 1).error
    assert gar(*command, "--resume").code == 0
    assert model.read_bytes() == first_weights

    assert gar(*command, "--seed", 1, "--overwrite").code == 0
    assert model.read_bytes() != first_weights
    assert not list((tmp_path / "run/tensorboard").iterdir())


def test_a_run_is_not_resumed_after_a_label_has_changed(simulated, unfinished, tmp_path):
    data = shutil.copytree(simulated, tmp_path / "data")
    annotations = data / "videos/1/annotations.txt"
    annotations.write_text(annotations.read_text().replace("pass", "set"))
    with pytest.raises(GarError, match="other clips or labels"):
        train(tiny_config(), data, unfinished)


def test_a_run_is_resumed_after_its_data_and_its_cache_have_moved(
    simulated, unfinished, tmp_path, capfd
):
    data = shutil.copytree(simulated, tmp_path / "data")
    train(tiny_config("data.cache=elsewhere"), data, unfinished)
    assert "Resuming" in capfd.readouterr().err


def test_a_run_is_not_resumed_as_another_sport(simulated, unfinished):
    with pytest.raises(GarError, match="other settings"):
        train(tiny_config("data.sport=generic"), simulated, unfinished)


def test_a_run_that_failed_before_its_first_checkpoint_is_replaced(simulated, unfinished):
    (unfinished / "checkpoint.safetensors").unlink()
    result = train(tiny_config("train.seed=1"), simulated, unfinished)
    assert result.model.exists()


def test_a_model_that_no_run_describes_is_kept(simulated, box_run, tmp_path):
    shutil.copy(box_run / "model.safetensors", tmp_path)
    with pytest.raises(GarError, match="it holds a model"):
        train(tiny_config(), simulated, tmp_path)
