"""Output files: rival writers, kills, links and pipes, and text that has no end."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
import threading
import tomllib
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

import fieldwright as fw
from fieldwright import commands
from fieldwright.files import claims, output
from fieldwright.files.tables import parse_json, parse_toml
from fieldwright.runs import read_input

WRITER = """
import signal, sys, fieldwright as fw
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
with fw.atomic_write(sys.argv[1], overwrite=False) as file:
    file.write(b"first")
    print("open", flush=True)
    sys.stdin.read()
"""


def writer(path):
    """A job that is in the middle of writing `path`, until its input is closed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    job = subprocess.Popen([sys.executable, "-c", WRITER, path], **pipes)
    assert job.stdout.readline() == b"open\n"
    return job


def write(path, content=b"new", **options):
    with fw.atomic_write(path, **options) as file:
        file.seek(1)
        file.write(content[1:])
        file.seek(0)
        file.write(content[:1])


def without_locks(monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    for name in ("fcntl", "flock", "lockf"):
        monkeypatch.setattr(fcntl, name, refuse)


@pytest.mark.parametrize("has_locks", [True, False])
def test_a_second_job_is_refused_before_it_begins(tmp_path, monkeypatch, has_locks):
    with writer(path := tmp_path / "events.lhe") as first:
        if not has_locks:
            without_locks(monkeypatch)
        with pytest.raises(fw.FieldwrightError, match="another job is writing"):
            write(path, overwrite=False)
        write(tmp_path / "other.lhe", overwrite=False)
    assert (first.returncode, path.read_bytes()) == (0, b"first")
    assert sorted(os.listdir(tmp_path)) == ["events.lhe", "other.lhe"]


def test_of_jobs_that_start_together_one_succeeds(tmp_path):
    together = threading.Barrier(4)

    def attempt(number):
        together.wait()
        try:
            write(tmp_path / "out", b"job %d" % number, overwrite=False)
        except fw.FieldwrightError:
            return None
        return number

    with ThreadPoolExecutor(4) as pool:
        (winner,) = set(pool.map(attempt, range(4))) - {None}
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"job %d" % winner]


def test_a_file_that_appears_meanwhile_stays_and_the_work_is_kept(tmp_path):
    def overtaken():
        with fw.atomic_write(tmp_path / "out.lhe", overwrite=False) as file:
            file.write(b"ours")
            (tmp_path / "out.lhe").write_bytes(b"theirs")

    with pytest.raises(fw.FieldwrightError, match=r"output is in .*out-\d+\.lhe"):
        overtaken()
    assert (tmp_path / "out.lhe").read_bytes() == b"theirs"
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {b"ours", b"theirs"}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP])
def test_a_killed_job_leaves_nothing_for_good(tmp_path, number):
    (tmp_path / ".thesis.partial").write_text("mine")
    with writer(tmp_path / "events.lhe") as job:
        job.send_signal(number)
        assert job.wait() == -number
    assert len(os.listdir(tmp_path)) == (2 if number == signal.SIGKILL else 1)
    write(tmp_path / "other")
    assert sorted(os.listdir(tmp_path)) == [".thesis.partial", "other"]


def test_a_job_on_another_node_is_known_by_its_signs_of_life(tmp_path, monkeypatch):
    """Neither its pid nor its lock can be seen from here."""
    without_locks(monkeypatch)
    monkeypatch.setattr(claims, "_TOUCH_SECONDS", 0.05)
    monkeypatch.setattr(claims, "_SILENCE_SECONDS", 1.0)
    with claims.claim(tmp_path, "out", alone=True) as theirs:
        monkeypatch.setattr(claims, "_machine", lambda: "0" * 8)
        with pytest.raises(fw.FieldwrightError, match="another job"):
            write(tmp_path / "out", overwrite=False)
    theirs.touch()  # As if it had been killed.
    write(tmp_path / "out", overwrite=False)
    assert os.listdir(tmp_path) == ["out"]


@pytest.mark.parametrize("has_locks", [True, False])
def test_ranks_write_in_a_way_that_nfs_does_not_widen(tmp_path, monkeypatch, has_locks):
    """Linux's client keeps to the range if the file is synchronous or has a lock on a part."""
    monkeypatch.setattr(type(fw.world), "size", 2)
    (path := tmp_path / "shared").touch()
    if not has_locks:
        without_locks(monkeypatch)
    with output.open_shared(path) as file, open(f"/proc/self/fdinfo/{file.fileno()}") as about:
        facts = dict(line.split(":", 1) for line in about)
    if has_locks:
        assert facts["lock"].split()[-2:] == ["1", "1"]
    else:
        assert int(facts["flags"], 8) & os.O_DSYNC


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_written_through(tmp_path, exists):
    (tmp_path / "scratch").mkdir()
    (link := tmp_path / "link").symlink_to("scratch/real")
    if exists:
        link.write_bytes(b"old")
        link.chmod(0o600)
        with pytest.raises(fw.FieldwrightError, match="exists"):
            write(link, overwrite=False)
    write(link, overwrite=exists)
    assert link.is_symlink()
    assert (tmp_path / "scratch/real").read_bytes() == b"new"
    assert not exists or link.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("overwrite", [True, False])
def test_a_pipe_is_written_through(tmp_path, overwrite):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as pool:
        received = pool.submit(pipe.read_bytes)
        write(pipe, overwrite=overwrite)
        assert received.result() == b"new"
    assert pipe.is_fifo()


def test_a_descriptor_that_the_shell_opened_is_written_where_it_stands(tmp_path):
    with (tmp_path / "log").open("wb", buffering=0) as log:
        log.write(b"before ")
        write(f"/dev/fd/{log.fileno()}", overwrite=False)
        log.write(b" after")
    assert (tmp_path / "log").read_bytes() == b"before new after"


def test_the_longest_name(tmp_path):
    write(path := tmp_path / ("n" * 255), overwrite=False)
    assert path.read_bytes() == b"new"


@pytest.mark.parametrize(
    "text",
    [
        "a." * 40_000 + "a = 1",
        '"a" . ' * 40_000 + "a = 1",
        "[" + "a." * 40_000 + "a]",
        "x = {" + "a." * 40_000 + "a = 1}",
        "x = " + "{a = " * 200 + "1" + "}" * 200,
        "x = " + ("{" + "a." * 30 + "a = ") * 100 + "1" + "}" * 100,
        "x = " + "[" * 100_000,
        "".join(f"k{n}{'.a' * 30} = 1\n" for n in range(10_000)),
        "x = 0x" + "f" * 100_000,
    ],
    ids=range(9),
)
def test_toml_beyond_the_limits_is_refused_in_little_memory(tmp_path, text):
    (tmp_path / "in.toml").write_text(f'simulation = "gauge"\n{text}')
    tracemalloc.start()
    try:
        with pytest.raises(fw.FieldwrightError, match=r"in\.toml.*(limit|more than)"):
            commands.run(tmp_path / "in.toml", tmp_path / "out")
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_dots_in_strings_comments_and_numbers_are_no_keys():
    dots = "." * 100
    text = f"a = '{dots}' # it's {dots}\nb = \"\\\"{dots}\"\nc = '''\n{dots}''''\n"
    text += f'd = """"\n{dots}\\\n"""\ne = {[0.5] * 100}'
    assert parse_toml(text, "text") == tomllib.loads(text)


def test_other_ways_to_nest_or_never_end(tmp_path):
    (source := tmp_path / "in.toml").write_text('simulation = "gauge"')
    for override in "a." * 40_000 + "a=1", "gauge={" + "a." * 40_000 + "a=1}":
        with pytest.raises(fw.FieldwrightError) as refusal:
            commands.run(source, tmp_path / "out", overrides=[override])
        assert len(str(refusal.value)) < 700
    with pytest.raises(fw.FieldwrightError, match="at most"):
        read_input("/dev/zero")
    for depth in 500, 100_000:
        with pytest.raises(fw.FieldwrightError, match="nested too deeply"):
            parse_json("[" * depth + "]" * depth, "text")
