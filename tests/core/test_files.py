import errno
import subprocess
import sys

import pytest

from gar import GarError
from gar.core.files import (
    atomic_write,
    fingerprint,
    list_folder,
    lock_directory,
    read_json,
    read_text,
    write_json,
    write_text,
)

KILLED_WHILE_WRITING = """
import os, pathlib
from gar.core.files import atomic_write
with atomic_write(pathlib.Path("result.txt")) as partial:
    partial.write_text("half")
    os._exit(9)
"""


@pytest.fixture
def result(tmp_path):
    """A file that a failed write must leave as it is."""
    path = tmp_path / "result.txt"
    write_text(path, "earlier")
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["Genève", "João,1", "5€"])
def test_text_reads_the_same_in_every_encoding(tmp_path, text, encoding):
    path = tmp_path / "names.csv"
    path.write_bytes(text.encode(encoding))
    assert read_text(path) == text


@pytest.mark.parametrize(
    ("encoding", "video", "labels"),
    [
        ("cp1252", "São Paulo", ["receção", "ação", "bloqueio"]),
        ("cp1252", "Genève", ["réception", "à gauche", "déjà"]),
        ("cp1252", "Århus", ["på", "sæt", "20° µm"]),
        ("cp1250", "Plzeň", ["příjem", "síť", "smeč"]),
        ("cp1251", "матч", ["подача", "приём", "атака"]),
        ("gbk", "决赛", ["发球", "一传", "扣球"]),
        ("shift_jis", "決勝", ["サーブ", "レシーブ", "トス"]),
    ],
)
def test_a_small_table_is_read_in_its_code_page_and_in_unicode(tmp_path, encoding, video, labels):
    rows = [f"{video}.mp4,{time}.5,{label}\n" for time, label in enumerate(labels)]
    text = "video,time,label\n" + "".join(rows)
    path = tmp_path / "labels.csv"
    for saved_as in (encoding, "utf-8", "utf-16"):
        path.write_bytes(text.encode(saved_as))
        assert read_text(path) == text


def test_line_ends_become_newlines_and_the_end_of_file_mark_is_dropped(tmp_path):
    path = tmp_path / "lines.txt"
    path.write_bytes(b"one\r\ntwo\rthree\n\x1a")
    assert read_text(path) == "one\ntwo\nthree\n"


def test_a_binary_file_is_not_text(tmp_path):
    path = tmp_path / "tracks.csv"
    path.write_bytes(b"PK\x03\x04\x00\x00")
    with pytest.raises(GarError, match=r"tracks\.csv: .*UTF-8"):
        read_text(path)


def test_a_stored_file_is_read_by_its_own_version_and_later_ones(tmp_path):
    path = tmp_path / "result.json"
    stored = {"format": "gar-result", "version": 2}
    write_json(path, stored)

    assert read_json(path, "gar-result", version=2) == stored
    assert read_json(path, "gar-result", version=3) == stored
    with pytest.raises(GarError, match="version 2"):
        read_json(path, "gar-result", version=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "gar-res', "damaged"),
        ('{"format": "gar-model", "version": 1}', "gar-result"),
        ('{"format": "gar-result"}', "gar-result"),
        ("[1, 2]", "gar-result"),
    ],
)
def test_a_damaged_or_foreign_stored_file_is_refused(tmp_path, text, message):
    path = tmp_path / "result.json"
    path.write_text(text)
    with pytest.raises(GarError, match=message):
        read_json(path, "gar-result", version=1)


def test_a_folder_is_listed_by_number_without_hidden_files(tmp_path):
    for name in ("clip10", "Clip9", "Zoom", "clip2", ".DS_Store", "__MACOSX"):
        (tmp_path / name).touch()
    names = [path.name for path in list_folder(tmp_path)]
    assert names == ["clip2", "Clip9", "clip10", "Zoom"]


def test_a_fingerprint_changes_only_with_the_file(result):
    before = fingerprint(result)
    assert fingerprint(result) == before
    write_text(result, "something longer")
    assert fingerprint(result) != before


def test_a_full_disk_leaves_the_earlier_file_and_no_litter(result):
    def fill_the_disk():
        with atomic_write(result) as partial:
            partial.write_text("half")
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(GarError, match=r"result\.txt: .*No space left"):
        fill_the_disk()

    assert list(result.parent.iterdir()) == [result]
    assert result.read_text() == "earlier"


def test_a_kill_in_mid_write_leaves_the_earlier_file_and_the_next_writer_tidies_up(result):
    folder = result.parent

    process = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING], cwd=folder)

    assert process.returncode == 9
    assert result.read_text() == "earlier"
    assert list(folder.glob(".partial-*"))
    with lock_directory(folder):
        assert not list(folder.glob(".partial-*"))


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    blocked = tmp_path / "blocked"
    blocked.write_text("a file")
    with pytest.raises(GarError, match="blocked: "):
        write_text(blocked / "result.txt", "text")


def test_a_folder_has_one_writer_at_a_time(tmp_path):
    def write_with_the_lock():
        with lock_directory(tmp_path):
            write_text(tmp_path / "result.txt", "second")

    with lock_directory(tmp_path), pytest.raises(GarError, match=tmp_path.name):
        write_with_the_lock()

    write_with_the_lock()
    assert read_text(tmp_path / "result.txt") == "second"
