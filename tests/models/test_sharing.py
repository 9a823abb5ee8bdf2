"""Models on the hub, for which a server on this machine stands in, and a run's model card."""

import hashlib
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest
from huggingface_hub import ModelCard

import gar
from tests.support import TINY

USES = """
import gar
from gar.cli import main

print(gar.load("hf-hub:coach/boxes").model.info.trained_on)
for name in ("hf-hub:coach/boxes@main", "hf-hub:coach/typo"):
    try:
        main(["test", "--model", name, "--data", {data!r}])
    except SystemExit as stop:
        print("exit", stop.code)
"""


@pytest.fixture
def hub(box_run):
    weights = (box_run / "model.safetensors").read_bytes()

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            exists = self.path == "/coach/boxes/resolve/main/model.safetensors"
            self.send_response(200 if exists else 404)
            if exists:
                self.send_header("ETag", f'"{hashlib.sha256(weights).hexdigest()}"')
                self.send_header("X-Repo-Commit", "a" * 40)
            else:
                self.send_header("X-Error-Code", "RepoNotFound")
            self.send_header("Content-Length", str(len(weights) * exists))
            self.end_headers()
            return exists

        def do_GET(self):
            if self.do_HEAD():
                self.wfile.write(weights)

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_model_is_read_from_the_hub(hub, simulated, tmp_path):
    settings = {"HF_ENDPOINT": hub, "HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    environment = os.environ | settings | {"no_proxy": "127.0.0.1"}
    command = [sys.executable, "-c", USES.format(data=str(simulated))]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)

    assert done.stdout.startswith("['0', '1', '3']\n6 test clips (simulated)"), done.stderr
    assert done.stdout.endswith("exit 0\nexit 2\n")
    assert "error: hf-hub:coach/typo: the hub shows no such model" in done.stderr


def test_a_run_has_a_card_that_the_hub_can_read(box_run):
    card = ModelCard.load(box_run / "README.md")
    assert card.data.library_name == "gar"
    assert "**simulated**" in card.text
    assert "left_spike" in card.text
    assert str(box_run.parent) not in card.text


def test_a_readme_of_the_users_own_stays(simulated):
    Path("run").mkdir()
    Path("run/README.md").write_text("My notes")
    gar.train("volleyball-boxes", simulated, "run", TINY)
    assert Path("run/README.md").read_text() == "My notes"
