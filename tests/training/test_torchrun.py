"""Two processes under torchrun give what one process gives."""

import json
import subprocess
import sys

import pytest

from gar.training.run import train
from tests.support import TINY, weight_gap
from tests.training.runs import STRONG_PENALTIES, tiny_config

TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
TWO_LOCAL_PROCESSES = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]

ROUNDING = 1e-4


def gar_in_two_processes(*arguments):
    command = [*TORCHRUN, *TWO_LOCAL_PROCESSES, "-m", "gar", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_two_processes_train_the_weights_that_one_does(simulated, tmp_path, gar):
    uneven_batches = "train.classifier.batch=5"
    settings = [*TINY, *STRONG_PENALTIES, "train.protocol=select", uneven_batches]
    command = ["train", "volleyball-boxes", "--data", simulated, *settings, "--json"]
    one = gar(*command, "--out", "one").json
    two = gar_in_two_processes(*command, "--out", "two")

    assert weight_gap(one["model"], two["model"]) < ROUNDING
    assert two["val_loss"] == pytest.approx(one["val_loss"], abs=ROUNDING)

    # The comparison would notice if the processes lost the penalty's gradient.
    unpenalised = train(tiny_config(*settings, "train.jacobian=0"), simulated, tmp_path / "plain")
    assert weight_gap(one["model"], unpenalised.model) > 100 * ROUNDING


def test_two_processes_score_each_clip_once(simulated, box_run, tmp_path, gar):
    command = ["test", "--model", box_run, "--data", simulated, "--split", "all", "--json"]
    one = gar(*command, "--out", "one").json
    two = gar_in_two_processes(*command, "--out", "two")

    assert two["clips"] == 24
    assert two["mca"] == one["mca"]
    predictions_of_one = (tmp_path / "one/predictions.csv").read_text()
    assert (tmp_path / "two/predictions.csv").read_text() == predictions_of_one


JOIN_AND_LEAVE = """
import faulthandler, os
from torch import distributed
from gar.training.runtime import _leave_process_group

faulthandler.dump_traceback_later(60, exit=True)
rank = int(os.environ["RANK"])
for attempt in range(20):
    store = f"file://{os.getcwd()}/{attempt}"
    distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    distributed.all_gather_object([None, None], [])
    _leave_process_group()
"""


def test_a_process_can_leave_its_group_straight_after_an_exchange(tmp_path):
    (tmp_path / "leave.py").write_text(JOIN_AND_LEAVE)

    command = [*TORCHRUN, *TWO_LOCAL_PROCESSES, "leave.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
