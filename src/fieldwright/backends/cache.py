"""The cache of compiled kernels, which any number of processes may share.

An entry is its content followed by the SHA-256 of that content; loaders ignore the tail.
"""

import fcntl
import hashlib
import os
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import platformdirs

from fieldwright.errors import FieldwrightError

_DIGEST_BYTES = hashlib.sha256().digest_size
#: No build takes this long, so an older lock or unfinished entry is that of a killed process.
_ABANDONED_SECONDS = 6 * 3600
_LEFTOVER = re.compile(r"\..*-[0-9a-f]{32}\..*(lock|partial)")


def cache_folder() -> Path:
    chosen = os.environ.get("FIELDWRIGHT_CACHE")
    return Path(chosen).absolute() if chosen else platformdirs.user_cache_path("fieldwright")


def nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if os.path.exists(path))


def forbids_programs(folder: Path) -> bool:
    """Whether a folder is, or would be, on a file system that is mounted `noexec`."""
    return bool(os.statvfs(nearest_existing(folder)).f_flag & getattr(os, "ST_NOEXEC", 0))


def entry_path(name: str, suffix: str, key: Iterable[str]) -> Path:
    digest = hashlib.sha256("\0".join(key).encode(errors="surrogateescape")).hexdigest()
    return cache_folder() / f"{name[:80]}-{digest[:32]}{suffix}"


def read_entry(path: Path) -> bytes | None:
    """Its content, unless it is missing or damaged."""
    with _clear_errors(path):
        entry = path.read_bytes() if path.exists() else b""
    content = entry[:-_DIGEST_BYTES]
    return content if hashlib.sha256(content).digest() == entry[-_DIGEST_BYTES:] else None


def write_entry(path: Path, content: bytes) -> None:
    """It is not synced to the disk, since its digest shows if a crash has damaged it."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    with _clear_errors(path):
        _prepare(path.parent)
        try:
            draft.write_bytes(content + hashlib.sha256(content).digest())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def read_or_build(path: Path, build: Callable[[], bytes]) -> bytes:
    """The content of an entry, built first if it is missing or damaged."""
    if (content := read_entry(path)) is not None:
        return content
    with ExitStack() as lock:
        with _clear_errors(path):
            _prepare(path.parent)
            lock.enter_context(_alone(path.with_name(f".{path.name}.lock")))
        if (content := read_entry(path)) is not None:
            return content
        content = build()
        # Where locks do not reach, another node may have been faster. Its entry must stay,
        # since on NFS a process dies if the library that it has loaded is replaced.
        if (theirs := read_entry(path)) is not None:
            return theirs
        write_entry(path, content)
        return content


def cached(
    name: str, suffix: str, key: Iterable[str], build: Callable[[], bytes], refresh: bool = False
) -> tuple[Path, bytes]:
    """The path and content of an entry. With `refresh` it is built even if it is there."""
    path = entry_path(name, suffix, key)
    if refresh:
        write_entry(path, build())
    return path, read_or_build(path, build)


@contextmanager
def _clear_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FieldwrightError(
            f"cannot use the kernel cache {path.parent}: {error.strerror}; "
            "set FIELDWRIGHT_CACHE to a folder that you can write"
        ) from error


def _prepare(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    _remove_leftovers(folder)


@cache
def _remove_leftovers(folder: Path) -> None:
    for name in os.listdir(folder):
        if _LEFTOVER.fullmatch(name):
            with suppress(OSError):  # It is gone already, or is another user's.
                if (folder / name).stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    (folder / name).unlink()


@contextmanager
def _alone(lock: Path) -> Iterator[None]:
    """Of the processes that need an entry, one builds it while the others wait here.

    This only saves work. Where a file system has no locks, each builds the entry for itself.
    """
    with lock.open("ab") as file:  # NFS locks only a file that is open for writing.
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
            with suppress(OSError):  # Closing is not enough if a forked worker has the file too.
                fcntl.flock(file, fcntl.LOCK_UN)
