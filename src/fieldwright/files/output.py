"""Writing a file so that readers see all of it or none, from one rank or from all."""

import operator
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from fieldwright.comm import world
from fieldwright.errors import FieldwrightError
from fieldwright.files.claims import Taken, claim, lock_byte


class Supervisor(NamedTuple):
    """How an open run takes part in each `atomic_write`, to protect its folder."""

    #: Called with a finished file and the name that it is about to get.
    before_renaming: Callable[[Path, Path], None]
    #: Called with that name, the task that forces the file to disk and renames it, and what must
    #: stay open until then. It does the task at once, or takes both over.
    finish: Callable[[Path, Callable[[], None], ExitStack], None]


_UNSUPERVISED = Supervisor(lambda new, path: None, lambda path, task, held: task())
supervisor: ContextVar[Supervisor] = ContextVar("supervisor", default=_UNSUPERVISED)
#: The file descriptors that have been given as an output, such as 1 for /dev/stdout.
descriptors_in_use: set[int] = set()
_MAX_LINKS = 40


def refuse_existing(path: str | Path | None, overwrite: bool) -> None:
    """Refuse an output that exists, before the work for it begins.

    This only saves time. It is `atomic_write` that excludes a second job.

    Args:
        path: The file that will be written, or None if there is none.
        overwrite: Whether it may be replaced.

    Raises:
        FieldwrightError: If it is a regular file that may not be replaced.
    """
    if path and not overwrite and Path(path).is_file() and _descriptor(Path(path)) is None:
        raise FieldwrightError(f"{path} exists already; give another name, or --overwrite")


@contextmanager
def atomic_write(
    path: str | Path, shared: bool = False, overwrite: bool = True
) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once the block has ended without error.

    So a reader, or a job that resumes after a kill, sees all of the file or none of it.

    Args:
        path: The name that the file gets. A symbolic link stays, and its target is written. A
            pipe or a device gets the content when the block ends.
        shared: Whether all ranks make this call and open one file, each to write its own parts.
        overwrite: If false, the name is refused if it exists or another job is writing to it.

    Yields:
        A binary file, in which one can seek.

    Raises:
        FieldwrightError: If the file cannot be written. An earlier version then stays as it was.

    Example:
        >>> with fw.atomic_write("notes.txt") as file:
        ...     file.write(b"whole or not at all")
    """
    path = Path(path)
    once: Any = world.first if shared else operator.call
    with _writing(path), ExitStack() as held:
        draft = _Draft(path, shared, overwrite, held)
        partial = once(draft.begin)
        file = held.enter_context(open_shared(partial) if shared else partial.open("r+b"))
        yield file
        file.flush()

        def finish() -> None:
            with _writing(path):
                os.fsync(file.fileno())
                file.close()
                if shared and world.size > 1:
                    world.gather(None)  # All parts are on disk.
                    world.first(lambda: draft.deliver(partial))
                else:
                    draft.deliver(partial)

        supervisor.get().finish(path, finish, held)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """Turn an error of the system into a message that names the output."""
    try:
        yield
    except OSError as error:
        kept = "; the previous version is intact" if os.path.isfile(path) else ""
        raise FieldwrightError(f"cannot write {path}: {error.strerror or error}{kept}") from error


def force_to_disk(path: Path) -> None:
    """Wait until what has been written to a file, or named in a folder, would outlast a crash."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def open_shared(path: Path) -> BinaryIO:
    """Open an existing file, of which other ranks write other ranges at the same time.

    An NFS client widens a write to whole pages, and so wipes out what other nodes wrote there. It
    does not while a part of the file is locked, or if writes are synchronous, which is slower.
    See `nfs_can_extend_write` in Linux's fs/nfs/write.c.
    """
    descriptor = os.open(path, os.O_RDWR)
    if world.size > 1:
        try:
            lock_byte(descriptor, 1 + world.rank)  # Byte 0 is that of the claim.
        except OSError:
            os.close(descriptor)
            descriptor = os.open(path, os.O_RDWR | os.O_DSYNC)
    return open(descriptor, "r+b")


class _Draft:
    """Where an output is written, and how it then reaches its name. One process does both."""

    def __init__(self, path: Path, shared: bool, overwrite: bool, held: ExitStack) -> None:
        self._path, self._shared, self._overwrite, self._held = path, shared, overwrite, held
        self._stream: BinaryIO | None = None
        self._before_renaming = supervisor.get().before_renaming

    def begin(self) -> Path:
        """Make the hidden file in which the output is written, and return its path."""
        path, descriptor = self._path, _descriptor(self._path)
        mode = _mode(path)  # It is read once, since the file may be renamed meanwhile.
        if descriptor is not None or (mode is not None and not stat.S_ISREG(mode)):
            sink: Path | int = path
            if descriptor is not None:
                sink = os.dup(descriptor)
                descriptors_in_use.add(descriptor)
            self._stream = self._held.enter_context(open(sink, "wb"))  # noqa: SIM115
            # Writers seek, which a pipe cannot. Other nodes do not see this one's /tmp.
            folder = Path() if self._shared and world.size > 1 else Path(tempfile.gettempdir())
            partial = self._held.enter_context(claim(folder, path.name, alone=False))
            _restrict(partial, 0o600)
            return partial
        self._target = target = Path(os.path.realpath(path))
        try:
            partial = self._held.enter_context(
                claim(target.parent, target.name, alone=not self._overwrite)
            )
        except Taken:
            raise FieldwrightError(f"another job is writing {path}; give another name") from None
        refuse_existing(path, self._overwrite)
        if mode is not None:
            _restrict(partial, mode & 0o777 | 0o600)
        return partial

    def deliver(self, partial: Path) -> None:
        """Give the finished file its name, or copy it to its pipe or device."""
        if self._stream:
            with partial.open("rb") as content:
                shutil.copyfileobj(content, self._stream)
            self._stream.flush()
            return
        self._before_renaming(partial, self._path)
        if self._overwrite:
            partial.replace(self._target)
        elif not _add_name(partial, self._target):
            spare = partial.replace(self._target.with_stem(f"{self._target.stem}-{os.getpid()}"))
            raise FieldwrightError(
                f"{self._path} has appeared while this job ran; this job's output is in {spare}"
            )
        with suppress(OSError):  # Not every file system can promise this for a new name.
            force_to_disk(self._target.parent)


def _mode(path: Path) -> int | None:
    """The type and permissions of a file, or None if there is none."""
    try:
        return path.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None


def _restrict(path: Path, permissions: int) -> None:
    with suppress(OSError):  # Not every file system has permissions.
        path.chmod(permissions)


def _add_name(file: Path, name: Path) -> bool:
    """Give `file` another name if that is free, and tell whether it was.

    A hard link takes the name in one step, on NFS too.
    """
    try:
        os.link(file, name)
    except OSError:  # It is taken, NFS has lost the reply, or this file system has no links.
        if name.exists():
            return name.samefile(file)
        file.rename(name)
    return True


def _descriptor(path: Path) -> int | None:
    """The open file of this process that a name such as /dev/stdout stands for."""
    for _ in range(_MAX_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if re.fullmatch(rf"(/proc/{os.getpid()}|/dev)/fd/\d+", str(path)):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None
