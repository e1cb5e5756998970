"""Files that reach the disk while the run goes on."""

import errno
import os
import threading
from contextlib import contextmanager

import pytest
from test_resuming import Counting, Killed

import fieldwright as fw
from fieldwright import runs
from fieldwright.runs import checkpoint


@pytest.fixture
def disk(monkeypatch):
    """A disk for which the background waits until it is `ready`, and which may be `full`."""
    fsync, ready = os.fsync, threading.Event()
    ready.is_full = False

    def slow_fsync(descriptor):
        if threading.current_thread() is not threading.main_thread():
            assert ready.wait(60)
            if ready.is_full:
                raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", slow_fsync)
    yield ready
    ready.set()


@contextmanager
def begun(out):
    with runs.open_run(out, Counting(), any(out.iterdir())) as run:
        run.begin()
        with run.in_background():
            yield run


def write(path, content=b"new"):
    with fw.atomic_write(path) as file:
        file.write(content)


def test_a_checkpoint_holds_the_fields_as_they_were(uncompiled, tmp_path, disk):
    field = fw.Field(fw.Lattice([8]))
    with begun(tmp_path) as run:
        run.checkpoint({"step": 1}, {"field": field.assign([1] * 8)})
        field.assign([2] * 8)
        assert not (tmp_path / "checkpoint.zip").exists()
        disk.set()
        run.checkpoint({"step": 2}, {"field": field})
        field.assign([3] * 8)
    for name, step in ("checkpoint.previous.zip", 1), ("checkpoint.zip", 2):
        assert checkpoint.load(tmp_path / name, {"field": field})["simulation"] == {"step": step}
        assert (field.to_numpy() == step).all()
    assert not list(tmp_path.glob(".*"))


def test_a_checkpoint_begins_only_when_the_last_one_is_there(tmp_path, monkeypatch):
    """Or else it could look at checkpoint.zip just while that is renamed."""
    save, found = checkpoint.save, []

    def watched_save(path, *content):
        found.append(path.exists() and checkpoint.verify(path).state["simulation"]["step"])
        return save(path, *content)

    monkeypatch.setattr(checkpoint, "save", watched_save)
    with begun(tmp_path) as run:
        for step in range(1, 20):
            run.checkpoint({"step": step}, {})
    assert found == list(range(19))


def test_only_the_runs_own_files_wait(tmp_path, disk):
    (out := tmp_path / "out").mkdir()
    with begun(out) as run:
        write(out / "inside")
        write(tmp_path / "outside")
        assert [(out / "inside").exists(), (tmp_path / "outside").exists()] == [False, True]
        disk.set()
        assert run.wrote(out / "inside")


def test_no_checkpoint_appears_after_a_file_that_was_lost(tmp_path, disk):
    def work():
        with begun(tmp_path) as run:
            write(tmp_path / "links")
            run.checkpoint({}, {})
            disk.is_full = True
            disk.set()

    with pytest.raises(fw.FieldwrightError, match=r"cannot write .*links: No space"):
        work()
    assert sorted(os.listdir(tmp_path)) == ["input.toml", "manifest.txt"]


@pytest.mark.parametrize("error", [Killed, runs.Interrupted, fw.FieldwrightError])
def test_a_run_that_fails_still_gets_its_checkpoint(tmp_path, disk, error):
    def work():
        with begun(tmp_path) as run:
            run.checkpoint({"step": 1}, {})
            disk.set()
            raise error

    with pytest.raises(error):
        work()
    with begun(tmp_path) as run:
        assert run.restore({}) == {"step": 1}


def test_a_run_gets_only_so_far_ahead_of_its_disk(tmp_path, disk):
    disk.set()
    with begun(tmp_path):
        for number in range(40):
            write(tmp_path / "last", b"%d" % number)
            assert len(list(tmp_path.glob(".last.*"))) <= 8
    assert (tmp_path / "last").read_bytes() == b"39"
