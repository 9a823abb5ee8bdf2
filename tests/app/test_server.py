import json
import os
import re
import shutil
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from gar.app import videos as overlay
from gar.app.examples import example_prediction
from gar.app.reviewed import ReviewedFolder
from gar.app.server import LARGEST_REQUEST
from tests.app.folders import results_folder, served
from tests.support import moving_blobs


class Client:
    """Talks to the server as its page does."""

    def __init__(self, address):
        self.host = urlsplit(address).netloc
        _, page = self.request("GET", "/")
        data = json.loads(re.search(r'id="data">(.*?)</script>', page.decode())[1])
        self.token = data["report"]["token"]
        self.match = data["match"]

    def request(self, method, path, body=None, **headers):
        connection = HTTPConnection(self.host, timeout=60)
        connection.request(method, path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read()

    def relabel(self, label, token=None):
        event = self.match["events"][0]
        before = {key: event[key] for key in ("time", "label", "checked")}
        after = before | {"label": label, "checked": True}
        edit = {"kind": "event", "id": event["id"], "before": before, "after": after}
        body = {"basis": self.match["basis"], "edits": [edit]}
        headers = {"X-Gar-Token": self.token if token is None else token}
        return self.request("POST", "/api/edits", body, **headers)[0]


@pytest.fixture
def folder(tmp_path):
    return results_folder(tmp_path / "out", example_prediction(rallies=1))


def test_only_the_folders_results_are_served(folder, tmp_path):
    (tmp_path / "secret.mp4").write_text("secret")
    (folder.path / "notes.txt").write_text("secret")
    (folder.path / "highlights-link.mp4").symlink_to(tmp_path / "secret.mp4")
    with served(folder) as address:
        client = Client(address)
        assert address.startswith("http://127.0.0.1:")
        status, part = client.request("GET", "/video.mp4", Range="bytes=4-7")
        assert (status, part) == (206, b"ftyp")
        for path in ("../secret.mp4", "..%2Fsecret.mp4", "notes.txt", "highlights-link.mp4"):
            assert client.request("GET", f"/{path}")[0] == 404
        assert client.request("GET", "/", Host="example.org")[0] == 400


def test_a_change_needs_the_pages_token_and_the_exports_follow_it(folder):
    with served(folder) as address:
        client = Client(address)
        assert [client.relabel("left_set", token) for token in ("", "guess")] == [403, 403]
        assert not (folder.path / "corrections.json").exists()

        assert client.relabel("left_set") == 200
        assert client.relabel("left_set") == 200  # sent again, as after a reload
        assert client.relabel("left_spike") == 409
    assert "left_set" in (folder.path / "events.vtt").read_text()
    assert "left_set" not in json.dumps(
        json.loads((folder.path / "timeline.json").read_text())["events"]
    )


def test_a_page_from_before_another_prediction_changes_nothing(folder):
    with served(folder) as address:
        client = Client(address)
        example_prediction(rallies=1, attacks=2).save(folder.path / "timeline.json")
        assert client.relabel("left_set") == 409


def test_a_folder_without_results_is_refused(gar):
    assert "timeline.json" in gar("review", ".").error


@pytest.fixture
def captions(monkeypatch):
    """The labels that are drawn on the annotated video."""
    drawn = set()
    annotate = overlay.annotate_frame

    def recording(image, people, event, *rest):
        drawn.add(event and event.label)
        return annotate(image, people, event, *rest)

    monkeypatch.setattr(overlay, "annotate_frame", recording)
    return drawn


@pytest.fixture
def predict(gar, unfiltered_model, blobs):
    video = moving_blobs(Path("v.mp4"), seconds=1)
    return lambda *options: gar("predict", video, "--model", unfiltered_model, *options)


def test_corrections_outlive_a_kill_a_move_and_another_prediction(predict, captions):
    assert predict("--out", "out").code == 0
    command = [sys.executable, "-m", "gar", "review", "out", "--no-browser", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            client = Client(json.loads(server.stdout.readline())["url"])
            assert client.relabel("left_winpoint") == 200
        finally:
            server.kill()
    moved = Path(shutil.move("out", "moved"))

    assert predict("--out", moved, "--render", "--rate", 4).code == 0
    for name in ("events.csv", "events.xml", "events.vtt"):
        assert "left_winpoint" in (moved / name).read_text()
    assert '"label": "left_winpoint"' in (moved / "report.html").read_text()
    assert captions - {None} == {"left_winpoint"}
    assert len(ReviewedFolder(moved).match().events) == len(client.match["events"])


def test_an_import_reaches_every_output_and_leaves_its_table_alone(gar, predict, captions):
    assert predict("--out", "out", "--render", "--clips", "pass").code == 0
    table = Path("out/events.csv")
    table.write_text("video,time,label\nelsewhere/v.mp4,0.5,left spike\n")
    captions.clear()

    result = gar("review", "out", "--import", table, "--json").json

    assert (result["events"], result["changed"]) == (1, 1)
    assert table.read_text().endswith("left spike\n")
    assert "left_spike" in Path("out/events.xml").read_text()
    assert captions - {None} == {"left_spike"}
    assert not Path("out/highlights-pass.mp4").exists()


def test_another_videos_results_set_the_corrections_aside(gar, predict, unfiltered_model):
    assert predict("--out", "out").code == 0
    Path("table.csv").write_text("video,time,label\nv.mp4,0.5,left_winpoint\n")
    assert gar("review", "out", "--import", "table.csv").code == 0
    moving_blobs(Path("v.mp4"), seconds=0.8)

    assert predict("--out", "out", "--overwrite").code == 0
    assert "left_winpoint" not in Path("out/events.csv").read_text()
    assert Path("out/earlier-1/corrections.json").exists()


def test_a_request_past_the_limit_is_refused(folder):
    with served(folder) as address:
        page = Client(address)
        body = {"basis": "x" * LARGEST_REQUEST, "edits": []}
        assert page.request("POST", "/api/edits", body, **{"X-Gar-Token": page.token})[0] == 413
        assert page.relabel("left_set") == 200


def test_a_reel_of_impossible_parts_names_them(folder):
    with served(folder) as address:
        page = Client(address)
        token = {"X-Gar-Token": page.token}
        for spans in ([[3, 1]], [[1, 1]], [[900, 901]], [[0, 2], [1, 3]]):
            status, answer = page.request("POST", "/api/reel", {"spans": spans}, **token)
            assert status == 400
            assert f"{spans[-1][0]} s to {spans[-1][1]} s" in json.loads(answer)["error"]
    assert not list(folder.path.glob("highlights-*"))


def test_a_read_only_folder_is_shown_and_not_touched(gar, folder, monkeypatch):
    shutil.rmtree(folder.path / ".gar")
    before = {path: path.stat().st_mtime_ns for path in folder.path.rglob("*")}
    monkeypatch.setattr(os, "access", lambda _, mode, **__: mode != os.W_OK)  # root may write
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uvicorn.Server.run", lambda *_: None)
        assert gar("review", folder.path, "--no-browser").code == 0

    with served(folder) as address:
        page = Client(address)
        assert (page.token, len(page.match["events"])) == (None, 3)
        assert page.request("GET", "/video.mp4")[0] == 200
    assert {path: path.stat().st_mtime_ns for path in folder.path.rglob("*")} == before
