"""The list of the files that a run has written, so that it replaces no others."""

import hashlib
import os
from pathlib import Path

from fieldwright.errors import FieldwrightError
from fieldwright.files.claims import is_claim

NAME, _HEADER = "manifest.txt", b"fieldwright-manifest 1\n"
_END_BYTES = 2**20


def fingerprint(path: Path) -> str:
    """A hash of a file's size and its first and last megabyte, which quickly tells files apart."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        digest = hashlib.sha256(b"%d " % size + file.read(_END_BYTES))
        file.seek(max(file.tell(), size - _END_BYTES))
        digest.update(file.read(_END_BYTES))
    return digest.hexdigest()[:16]


def unused(path: Path) -> Path:
    """The first of name.1.ext, name.2.ext and so on that does not exist."""
    number = 1
    while os.path.lexists(numbered := path.with_stem(f"{path.stem}.{number}")):
        number += 1
    return numbered


class Manifest:
    """The file manifest.txt, with a fingerprint and a name on each line.

    Only the first rank uses it. A line is added before its file appears, so a kill leaves no file
    of the run unlisted.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / NAME

    def exists(self) -> bool:
        """Whether the folder has a manifest. Another file of that name is an error."""
        if not self._path.exists():
            return False
        with self._path.open("rb") as file:
            head = file.read(len(_HEADER))
        if not _HEADER.startswith(head):
            raise FieldwrightError(f"{self._path} is not a run's list of files; move it away")
        return True

    def _line(self, content: Path, path: Path) -> bytes:
        return os.fsencode(f"{fingerprint(content)} {path.relative_to(self._folder)}\n")

    def add(self, content: Path, path: Path) -> None:
        """Say that the file `content` is the run's, and has or will get the name `path`."""
        with self._path.open("a+b") as file:
            if (size := file.tell()) < len(_HEADER):
                file.write(_HEADER[size:])
            elif os.pread(file.fileno(), 1, size - 1) != b"\n":  # The disk was full.
                file.write(b"\n")
            file.write(self._line(content, path))
            file.flush()
            os.fsync(file.fileno())

    def lists(self, path: Path) -> bool:
        """Whether the run wrote the file, and nobody has changed it since."""
        if not (path.is_file() and self.exists()):
            return False
        with self._path.open("rb") as lines:
            return self._line(path, path) in lines

    def is_alone(self) -> bool:
        """Whether the folder holds no other file, apart from those of processes at work."""
        return all(name == NAME or is_claim(name) for name in os.listdir(self._folder))

    def protect(self, path: Path) -> None:
        """Refuse if writing `path` would destroy a file that is not the run's."""
        if path.exists() and not self.lists(path):
            raise FieldwrightError(
                f"{path} is in the way: this run did not write it, or it has been changed since; "
                "move it away, and continue with --resume"
            )
