import subprocess
import sys

import numpy as np

from gar.datasets.cache import Cache

WRITE_REPEATEDLY = """
import sys, numpy as np
from gar.datasets.cache import Cache
for _ in range(25):
    Cache("shared").put("key", {"values": np.full(100_000, int(sys.argv[1]))})
"""


def start_writer(value):
    return subprocess.Popen([sys.executable, "-c", WRITE_REPEATEDLY, str(value)])


def test_two_processes_that_share_a_cache_never_show_a_torn_record():
    cache = Cache("shared")
    cache.put("key", {"values": np.zeros(100_000, int)})

    writers = [start_writer(1), start_writer(2)]
    while any(writer.poll() is None for writer in writers):
        values = cache.get("key")["values"]
        assert values.min() == values.max()

    assert [writer.returncode for writer in writers] == [0, 0]
    assert cache.get("key")["values"][0] in (1, 2)


def test_a_given_folder_comes_before_the_environment_s(tmp_path, monkeypatch):
    monkeypatch.setenv("GAR_CACHE", str(tmp_path / "environment"))
    assert Cache().root.parent == tmp_path / "environment"
    assert Cache(str(tmp_path / "given")).root.parent == tmp_path / "given"


def test_a_temporary_cache_is_private_and_goes_with_its_last_reference():
    cache = Cache.temporary()
    cache.put("key", {"values": np.zeros(1)})
    assert Cache.temporary().get("key") is None

    folder = cache.root.parent
    assert folder.exists()
    del cache
    assert not folder.exists()
