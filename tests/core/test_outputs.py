import json
import shutil
from pathlib import Path

import pytest

from gar import GarError
from gar.core.outputs import Origin, OutputFolder

OUT = Path("out")


def folder(path=OUT, **changes):
    return OutputFolder(path, Origin(command="count"), ["a", "b"], **changes)


def write(outputs, keep_earlier=False, **texts):
    with outputs.replacing(keep_earlier=keep_earlier) as staging:
        for name, text in texts.items():
            (staging / name).write_text(text)


def shown(root=OUT):
    files = [path for path in root.rglob("*") if path.is_file() and ".gar" not in path.parts]
    return {path.relative_to(root).as_posix(): path.read_text() for path in files}


def test_own_files_are_replaced_and_outdated_ones_go():
    write(folder(), a="1", b="1")
    folder().check(overwrite=False)
    write(folder(), a="2")
    assert shown() == {"a": "2"}


def test_an_edited_file_is_set_aside_and_the_run_says_where(capfd):
    write(folder(), a="1", b="1")
    (OUT / "b").write_text("corrected")
    folder().check(overwrite=False)
    write(folder(), a="2", b="2")
    assert shown() == {"a": "2", "b": "2", "earlier-1/b": "corrected"}
    assert "earlier-1: b" in capfd.readouterr().err


def test_a_file_of_the_users_is_refused_and_with_overwrite_set_aside():
    OUT.mkdir()
    (OUT / "a").write_text("mine")
    (OUT / "earlier-1").write_text("mine too")
    with pytest.raises(GarError, match=r"a: .*--overwrite"):
        folder().check(overwrite=False)

    folder().check(overwrite=True)
    write(folder(), a="1")
    assert shown() == {"a": "1", "earlier-1": "mine too", "earlier-2/a": "mine"}


def test_an_input_is_refused_by_any_path():
    write(folder(), a="1")
    Path("link").symlink_to(OUT / "a")
    for path in (OUT / "a", Path("link"), OUT / ".." / "out" / "a"):
        with pytest.raises(GarError, match="input"):
            folder(inputs=[path]).check(overwrite=True)


def test_earlier_results_are_kept_together_but_only_if_they_differ():
    write(folder(), a="1", b="1")
    write(folder(), keep_earlier=True, a="1", b="1")
    assert shown() == {"a": "1", "b": "1"}
    write(folder(), keep_earlier=True, a="1", b="2")
    assert shown() == {"a": "1", "b": "2", "earlier-1/a": "1", "earlier-1/b": "1"}


def test_a_failure_leaves_the_earlier_results():
    write(folder(), a="1", b="1")
    with pytest.raises(TypeError):
        write(folder(), a="2", b=None)
    assert shown() == {"a": "1", "b": "1"}


def test_a_stop_between_two_files_makes_neither_a_stranger(monkeypatch):
    write(folder(), a="1", b="1")
    replace = Path.replace

    def stopping(path, target):
        if target == OUT / "b":
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", stopping)
        with pytest.raises(KeyboardInterrupt):
            write(folder(), a="2", b="2")
    assert shown() == {"a": "2", "b": "1"}

    write(folder(), a="3", b="3")
    assert shown() == {"a": "3", "b": "3"}


def test_a_copied_folder_is_still_known():
    write(folder(), a="1")
    copy = Path(shutil.copytree(OUT, "copy", copy_function=shutil.copyfile))
    folder(copy).check(overwrite=False)
    write(folder(copy), a="2")
    assert shown(copy) == {"a": "2"}


def test_files_from_before_the_record_are_replaced_unasked_but_kept():
    OUT.mkdir()
    for name in "ab":
        (OUT / name).write_text("old")
    outputs = folder(unrecorded=["a", "b"])
    outputs.check(overwrite=False)
    write(outputs, a="new", b="old")
    assert shown() == {"a": "new", "b": "old", "earlier-1/a": "old"}


def test_a_record_cannot_reach_outside_its_folder():
    write(folder(), a="1")
    record = OUT / ".gar" / "outputs.json"
    record.write_text(record.read_text().replace('"a"', json.dumps("../a")))
    with pytest.raises(GarError, match=r"\.\./a"):
        folder().check(overwrite=True)
