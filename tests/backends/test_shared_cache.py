"""The cache on a cluster's file system, and after a kill."""

import errno
import fcntl
import os
from unittest.mock import Mock

import pytest

from fieldwright.backends.cache import cached


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FIELDWRIGHT_CACHE", str(tmp_path))


def test_without_locks_the_entry_of_the_faster_node_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", Mock(side_effect=OSError(errno.ENOSYS, "no locks")))

    def slow_build():
        cached("k", ".so", [], lambda: b"faster")
        return b"slower"

    path, content = cached("k", ".so", [], slow_build)
    assert content == b"faster"
    assert path.read_bytes().startswith(content)
    assert list(tmp_path.iterdir()) == [path]


def test_what_a_killed_process_left_long_ago_is_removed(tmp_path):
    entry = f".other-{32 * '0'}.so"
    for name in f"{entry}.lock", f"{entry}.12345678.partial", ".users.lock":
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (0, 0))
    (tmp_path / f"{entry}.87654321.partial").touch()
    cached("k", ".so", [], bytes)
    hidden = {path.name for path in tmp_path.glob(".*")}
    assert hidden == {".users.lock", f"{entry}.87654321.partial"}
