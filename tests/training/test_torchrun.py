"""Two processes under torchrun give what one process gives. They are slow to start, so once."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from gar.training.run import train
from tests.support import TINY, weight_gap
from tests.training.runs import STRONG_PENALTIES, tiny_config

UNEVEN_BATCHES = "train.classifier.batch=5"
SETTINGS = [*TINY, *STRONG_PENALTIES, "train.protocol=select", UNEVEN_BATCHES]
ROUNDING = 1e-4

SCRIPT = """
import faulthandler, json, os, sys
from torch import distributed
from gar.cli import main
from gar.training.runtime import leave_process_group

faulthandler.dump_traceback_later(150, exit=True)
for command in json.loads(sys.argv[1]):
    try:
        main(command)
    except SystemExit as stop:
        assert not stop.code

# Leaving a group straight after an exchange must not hang.
rank = int(os.environ["RANK"])
for attempt in range(10):
    leave_process_group()
    store = f"file://{os.getcwd()}/store{attempt}"
    distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    distributed.all_gather_object([None, None], [])
"""


def test_two_processes_train_and_score_as_one_does(simulated, box_run, gar):
    training = ["train", "volleyball-boxes", "--data", str(simulated), *SETTINGS, "--json"]
    testing = ["test", "--model", str(box_run), "--data", str(simulated), "--split", "all"]
    Path("both.py").write_text(SCRIPT)
    commands = json.dumps([[*training, "--out", "two"], [*testing, "--json", "--out", "two-test"]])
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    launch = [sys.executable, *torchrun, "--nproc-per-node=2", "both.py", commands]
    done = subprocess.run(launch, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    trained_by_two, end = json.JSONDecoder().raw_decode(done.stdout)
    scored_by_two = json.loads(done.stdout[end:])

    trained = gar(*training, "--out", "one").json
    assert weight_gap("one", "two") < ROUNDING
    assert trained_by_two["val_loss"] == pytest.approx(trained["val_loss"], abs=ROUNDING)

    # The comparison would notice if the processes lost the penalty's gradient.
    unpenalised = train(tiny_config(*SETTINGS, "train.jacobian=0"), simulated, Path("plain"))
    assert weight_gap("one", unpenalised) > 100 * ROUNDING

    scored = gar(*testing, "--json", "--out", "one-test").json
    assert (scored_by_two["clips"], scored_by_two["mca"]) == (24, scored["mca"])
    predictions = Path("one-test/predictions.csv").read_text()
    assert Path("two-test/predictions.csv").read_text() == predictions
