import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from gar import GarError
from gar.models.store import describe_model, load_model, model_file, save_model
from tests.models.helpers import small_model
from tests.support import random_batch

DAMAGE = {
    "cut short": lambda content: content[:-99],
    "one byte changed": lambda content: content[:-9] + b"\x07" + content[-8:],
    "empty": lambda content: b"",
}


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "m.safetensors"
    save_model(small_model(sport="generic"), path)
    return path


def read(path):
    """The weights and the header of a model file."""
    weights = {name: tensor.clone() for name, tensor in load_file(path).items()}
    with safe_open(path, "pt") as file:
        return weights, json.loads(file.metadata()["gar"])


def write(path, weights, header):
    save_file(weights, path, {"gar": json.dumps(header)})


def test_a_saved_model_gives_the_same_logits(tmp_path):
    model = small_model("volleyball-boxes+mlp-head")
    batch = random_batch()
    save_model(model, tmp_path / "model.safetensors")

    loaded = load_model(tmp_path)

    assert torch.equal(loaded.logits(batch), model.logits(batch))
    assert loaded.info == model.info
    assert not loaded.training


def test_a_model_stores_its_sport(saved):
    _, header = read(saved)
    assert header["version"] == 3
    assert header["info"]["sport"] == "generic"
    assert load_model(saved).info.sport == "generic"


def test_a_model_of_version_1_is_a_volleyball_model(saved):
    weights, header = read(saved)
    header["version"] = 1
    del header["info"]["sport"]
    write(saved, weights, header)

    assert load_model(saved).info.sport == "volleyball"
    assert describe_model(saved)["sport"] == "volleyball"


def test_a_newer_version_is_refused(saved):
    weights, header = read(saved)
    write(saved, weights, header | {"version": 99})
    with pytest.raises(GarError, match=r"m\.safetensors.*version 99"):
        load_model(saved)


def test_a_sport_that_is_not_registered_is_named_with_the_file(tmp_path):
    path = tmp_path / "m.safetensors"
    save_model(small_model(sport="korfball"), path)
    with pytest.raises(GarError, match=r"m\.safetensors: .*'korfball'.*register_sport"):
        load_model(path)


def test_loading_does_not_move_torch_s_generator(saved):
    before = torch.get_rng_state()
    load_model(saved)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_refused_by_name(saved, damage):
    saved.write_bytes(DAMAGE[damage](saved.read_bytes()))
    with pytest.raises(GarError, match=r"m\.safetensors.*damaged"):
        load_model(saved)


def test_a_renamed_weight_is_named(saved):
    weights, header = read(saved)
    weights["heads.0.norm.offset"] = weights.pop("heads.0.norm.bias")
    write(saved, weights, header)

    message = r"'heads\.0\.norm\.bias'.*'heads\.0\.norm\.offset'"
    with pytest.raises(GarError, match=message):
        load_model(saved)


def test_a_pickle_is_never_run(tmp_path):
    marker = tmp_path / "ran"

    class LeavesMarker:
        def __reduce__(self):
            return marker.touch, ()

    torch.save(LeavesMarker(), tmp_path / "model.pt")
    with pytest.raises(GarError, match=r"model\.pt"):
        load_model(tmp_path / "model.pt")
    assert not marker.exists()


def test_a_folder_without_a_model_says_so(tmp_path):
    with pytest.raises(GarError, match=r"model\.safetensors"):
        load_model(tmp_path)


def test_the_bundled_model_is_small():
    assert model_file("bundled").stat().st_size < 5_000_000  # a classifier of clips and a reader
