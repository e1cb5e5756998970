"""How a meson run knows the configurations that it has measured, wherever they are now."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import fieldwright as fw


def describe(file: str) -> dict[str, Any]:
    """What a checkpoint keeps of a file."""
    return {"file": file, "stamp": _stamp(file), "fingerprint": _fingerprint(file)}


def check_files(files: Sequence[str], measured: Sequence[Mapping[str, Any]], run: Path) -> None:
    """The list must start with the measured files, which may be gone. The others must exist."""
    rule = f"`configurations.files` must start with the {len(measured)} files that are measured"
    for file, known in zip(files, measured, strict=False):
        if _is_same(file, known):
            continue
        if file == known["file"]:
            raise fw.FieldwrightError(
                f"cannot resume {run}: {file} has changed since it was measured; put it back, or "
                "start a new run"
            )
        raise fw.FieldwrightError(f"cannot resume {run}: {rule}, but {file} is not {known['file']}")
    if len(files) < len(measured):
        lacking = measured[len(files)]["file"]
        raise fw.FieldwrightError(f"cannot resume {run}: {rule}, but it lacks {lacking}")
    for file in files[len(measured) :]:
        if not Path(file).is_file():
            raise fw.FieldwrightError(f"`configurations.files`: there is no file {file}")


def _is_same(file: str, known: Mapping[str, Any]) -> bool:
    if not Path(file).is_file():
        return Path(file).name == Path(known["file"]).name
    # An ensemble may have terabytes, so a file that nothing has touched is not read again.
    if file == known["file"] and _stamp(file) == known["stamp"]:
        return True
    return bool(_fingerprint(file) == known["fingerprint"])


def _stamp(file: str) -> list[int]:
    status = Path(file).stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _fingerprint(file: str) -> str:
    try:
        with Path(file).open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    except OSError as error:
        raise fw.FieldwrightError(f"cannot read {file}: {error.strerror}") from error
