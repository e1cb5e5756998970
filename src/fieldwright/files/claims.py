"""Hidden files that say "this process is at work here", to all nodes of a cluster.

The kernel's locks are not enough for that. On NFS and Lustre a lock on a folder holds within one
node, and so does a lock on a file under the mount options `nolock` and `localflock`. Under
Lustre's `noflock` there are none. So a claim is a file with a name of its own, and others find it
by listing the folder. Its owner is alive if its lock is held, if this machine runs the process
that the name gives, or, on another machine, if the file is still being touched.
"""

from __future__ import annotations

import errno
import fcntl
import hashlib
import os
import random
import re
import signal
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

_TOUCH_SECONDS = 2.0
#: A rival on another machine that has been silent for this long has ended.
_SILENCE_SECONDS = 30.0
#: A claim that is in nobody's way gets much longer.
_ABANDONED_SECONDS = 3600.0
_ATTEMPTS, _MAX_NAME_BYTES = 5, 180
_HEX = "[0-9a-f]{8}"
_NAME = re.compile(rf"\.(.+)\.({_HEX})-(\d+)-({_HEX})-{_HEX}\.partial", re.DOTALL)
#: Linux's `struct flock`: type, whence, start, length and pid.
_RANGE = struct.Struct("hhqqi4x")
#: The claims that this process holds, each with the pid that made it, since a fork copies this.
_held: dict[Path, int] = {}


class Taken(Exception):
    """A live process has claimed the same name."""


class _Owner(NamedTuple):
    """The parts of a claim's name."""

    subject: str
    machine: str
    pid: str
    process: str


def is_claim(name: str) -> bool:
    """Whether a file of this name is a claim."""
    return _NAME.fullmatch(name) is not None


def lock_byte(descriptor: int, position: int) -> None:
    """Lock one byte for writing, until this open file is closed."""
    _on_byte(descriptor, "F_OFD_SETLK", position)


def _on_byte(descriptor: int, command: str, position: int) -> bytes:
    """Only Linux has locks that belong to an open file. Elsewhere it is as if the disk had none."""
    if sys.platform != "linux":
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))
    byte = _RANGE.pack(fcntl.F_WRLCK, 0, position, 1, 0)
    return fcntl.fcntl(descriptor, getattr(fcntl, command), byte)


@contextmanager
def claim(folder: Path, subject: str, alone: bool) -> Iterator[Path]:
    """A new hidden file in `folder`, which is removed when the block ends, unless it was renamed.

    Claims that dead processes left in the folder are removed. With `alone`, this raises `Taken` if
    another claim on `subject` is alive.
    """
    if len(os.fsencode(subject)) > _MAX_NAME_BYTES:
        subject = _digest(subject)
    # Two that come at once each see the other. Both step back, and for different times.
    for _ in range(_ATTEMPTS):
        with _hidden_file(folder, subject) as own:
            others = _sweep(own)
            rivals = [path for path, owner in others.items() if owner.subject == subject]
            if not (alone and any(_is_at_work(path, others[path], own) for path in rivals)):
                yield own
                return
        time.sleep(random.SystemRandom().uniform(0, 0.1))
    raise Taken


@contextmanager
def _hidden_file(folder: Path, subject: str) -> Iterator[Path]:
    """Make the file of a claim, and keep it locked and touched until the block ends."""
    pid = os.getpid()
    token = f"{_machine()}-{pid}-{_process(pid, folder)}-{os.urandom(4).hex()}"
    path = folder.absolute() / f".{subject}.{token}.partial"
    with ExitStack() as cleanup:
        cleanup.enter_context(_removed_on_signals(path))
        cleanup.callback(_remove, path)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        cleanup.callback(os.close, descriptor)
        with suppress(OSError):  # The other signs of life remain.
            lock_byte(descriptor, 0)
        ended = threading.Event()
        toucher = threading.Thread(target=_keep_touching, args=(descriptor, ended), daemon=True)
        with suppress(RuntimeError):  # There is no new thread while Python exits.
            toucher.start()
            cleanup.callback(toucher.join)
        cleanup.callback(ended.set)
        yield path


def _remove(path: Path) -> None:
    if _held.get(path) == os.getpid():
        with suppress(OSError):
            path.unlink()


def _keep_touching(descriptor: int, ended: threading.Event) -> None:
    while not ended.wait(_TOUCH_SECONDS):
        with suppress(OSError):
            os.utime(descriptor)


@contextmanager
def _removed_on_signals(path: Path) -> Iterator[None]:
    """Remove the claims if a signal is about to end the process, and then let it do so."""

    def end(number: int, frame: Any) -> None:
        for held in list(_held):
            _remove(held)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    with ExitStack() as restore:
        _held[path] = os.getpid()
        restore.callback(_held.pop, path)
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGTERM, signal.SIGHUP:
                if signal.getsignal(number) == signal.SIG_DFL:
                    restore.callback(signal.signal, number, signal.signal(number, end))
        yield


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:8]


def _machine() -> str:
    """A token that is the same wherever a pid means the same process."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        return _digest(boot, os.readlink("/proc/self/ns/pid"))
    except OSError:
        return os.urandom(4).hex()


def _process(pid: int, folder: Path) -> str:
    """A token that changes if the process ends, its pid is reused, or the folder is copied."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return _digest(None)
    is_zombie, start_time = state == b"Z", fields[18]
    return _digest(is_zombie, start_time, folder.stat().st_ino)


def _is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            found = _on_byte(file.fileno(), "F_OFD_GETLK", 0)
    except OSError:
        return False
    return bool(_RANGE.unpack(found)[0] != fcntl.F_UNLCK)


def _touched(path: Path) -> float:
    """When a file was last touched, by the file server's clock. Opening it makes NFS ask."""
    with path.open("rb") as file:
        return os.fstat(file.fileno()).st_mtime


def _sweep(own: Path) -> dict[Path, _Owner]:
    """Remove the claims beside `own` whose owners are surely dead, and return the others."""
    try:
        names = os.listdir(own.parent)
    except PermissionError:  # A drop box may be written and not read.
        return {}
    others = {}
    for found in filter(None, map(_NAME.fullmatch, names)):
        path, owner = own.with_name(found[0]), _Owner(*found.groups())
        if path == own:
            continue
        with suppress(OSError):  # It has just gone, or is another user's.
            if owner.machine == _machine():
                is_dead = owner.process != _process(int(owner.pid), own.parent)
            else:
                is_dead = _touched(own) - path.stat().st_mtime > _ABANDONED_SECONDS
            if is_dead and not _is_locked(path):
                path.unlink()
            else:
                others[path] = owner
    return others


def _is_at_work(path: Path, owner: _Owner, own: Path) -> bool:
    """Whether the owner of a claim that `_sweep` has left is alive.

    A claim from another machine is watched for a while, and is removed if it stays untouched.
    """
    if owner.machine == _machine() or _is_locked(path):
        return True
    try:
        touched = _touched(path)
        silent = max(0.0, _touched(own) - touched)
        # Even one that seems long dead is given a moment, as the machines' clocks may differ.
        deadline = time.monotonic() + max(_SILENCE_SECONDS - silent, 2 * _TOUCH_SECONDS)
        while time.monotonic() < deadline:
            time.sleep(_TOUCH_SECONDS / 10)
            if _touched(path) != touched:
                return True
        path.unlink()
    except FileNotFoundError:
        pass
    return False
