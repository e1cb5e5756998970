"""The input as a run's folder keeps it, and whether another input may resume that run."""

import fnmatch
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fieldwright.errors import FieldwrightError
from fieldwright.files import one_line, read_text, toml_text
from fieldwright.files.tables import parse_toml
from fieldwright.profiling.profile import versions
from fieldwright.runs import checkpoint
from fieldwright.runs.inputs import MAX_INPUT_BYTES, WRITTEN_IN, Input, replaced, value_at
from fieldwright.runs.manifest import fingerprint

CARDS = "cards"
#: The key in the table `versions` that gives the version of the checkpoints, from version 2 on.
CHECKPOINTS = "checkpoints"


def cards_of(settings: Input) -> dict[str, tuple[Path, str]]:
    """For each key that names a card: the card, and the name of its copy within the run."""
    table = settings.model_dump()
    named = {key: Path(path) for key in settings.cards if (path := value_at(table, key))}
    return {key: (path, f"{CARDS}/{key}{path.suffix}") for key, path in named.items()}


def table_of(settings: Input) -> dict[str, Any]:
    """The input with all defaults, naming the copies of its cards. It is alike in any folder."""
    table = settings.model_dump(exclude_none=True)
    for key, (_, copy) in cards_of(settings).items():
        table = replaced(table, key, copy)
    return table


def text_of(settings: Input, folder: Path) -> str:
    """The content of input.toml."""
    table, about = table_of(settings), versions() | {CHECKPOINTS: str(checkpoint.VERSION)}
    if any(value_at(table, key) for key in settings.paths):
        about[WRITTEN_IN] = str(folder.resolve())
    return toml_text(table | {"versions": about})


def is_resolved(path: Path) -> bool:
    """Whether this file is an input exactly as some run wrote it."""
    try:
        table = parse_toml(text := read_text(path, MAX_INPUT_BYTES), path)
    except FieldwrightError:
        return False
    return value_at(table, "versions.fieldwright") is not None and toml_text(table) == text


def fingerprints(settings: Input) -> dict[str, str]:
    """The fingerprint of each file that the input names and a resumed run must keep, by its key."""
    table = settings.model_dump()
    named = {key: value_at(table, key) for key in settings.paths if not _is_free(settings, key)}
    return {
        key: fingerprint(Path(path))
        for key, path in named.items()
        if isinstance(path, str) and os.path.isfile(path)
    }


def check_unchanged(earlier: Input, files: Mapping[str, str], now: Input, folder: Path) -> None:
    """Refuse a change that `may_change` does not allow. `files` are the earlier fingerprints."""
    before, after = _flatten(earlier.model_dump()), _flatten(now.model_dump())
    old_files, new_files = fingerprints(earlier) | dict(files), fingerprints(now)
    for key in sorted(before.keys() | after.keys(), reverse=True):
        old, new = before.get(key), after.get(key)
        if old == new or _is_free(now, key):
            continue
        if old and new and key in now.cards:
            check_card(key, Path(old), Path(new), folder)
            continue
        if old and new and key in now.paths:  # It may have moved.
            if key in old_files and key in new_files:
                is_same = old_files[key] == new_files[key]
            else:
                is_same = _last_parts(old) == _last_parts(new)
            if is_same:
                continue
        free = ", ".join(now.may_change)
        raise FieldwrightError(
            f"cannot resume {folder}: `{key}` was {one_line(repr(old))} and is now "
            f"{one_line(repr(new))}; {f'only {free}' if free else 'nothing'} may change"
        )


def check_card(key: str, old: Path, new: Path, folder: Path) -> None:
    """Refuse a card that differs from the one which the run has read."""
    if old.is_file() and new.is_file() and fingerprint(old) != fingerprint(new):
        raise FieldwrightError(
            f"cannot resume {folder}: `{key}` has changed, since {new} differs from {old}; "
            f"resume with {folder / 'input.toml'} as the input"
        )


def _last_parts(paths: str | list[str]) -> list[str]:
    return [Path(path).name for path in ([paths] if isinstance(paths, str) else paths)]


def _is_free(settings: Input, key: str) -> bool:
    """Whether a key may change when the run is resumed."""
    return any(fnmatch.fnmatchcase(key, pattern) for pattern in settings.may_change)


def _flatten(table: Mapping[Any, Any]) -> dict[str, Any]:
    """Nested tables as one, with dotted keys. Tables in a list go by their numbers."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        is_tables = isinstance(value, list) and value and isinstance(value[0], dict)
        if is_tables or isinstance(value, dict):
            inner = _flatten(dict(enumerate(value)) if is_tables else value)
            flat |= {f"{key}.{name}": x for name, x in inner.items()}
        else:
            flat[key] = value
    return flat
