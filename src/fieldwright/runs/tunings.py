"""The choices of `fieldwright tune`, kept in the cache for one kind of input, machine and code."""

import dataclasses
import hashlib
import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fieldwright.backends.cache import cache_folder
from fieldwright.backends.registry import current_backend
from fieldwright.comm import world
from fieldwright.compiler.store import source_digest
from fieldwright.errors import FieldwrightError
from fieldwright.files import atomic_write, log, one_line, read_text
from fieldwright.files.tables import parse_json
from fieldwright.geometry.schedule import Schedule
from fieldwright.runs.inputs import Input
from fieldwright.tuning.choices import Choices, following, is_switched_off

FORMAT, VERSION = "fieldwright-tuning", 1
_MAX_BYTES = 2**24
#: These change no kernel and no size. Nor does any real number.
_IMMATERIAL = ("seed", "file", "files", "events", "start")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _skeleton(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _skeleton(inner) for key, inner in value.items() if key not in _IMMATERIAL}
    if isinstance(value, list | tuple):
        return list(map(_skeleton, value))
    return None if isinstance(value, float) else value


def _kind(settings: Input) -> str:
    return _digest(repr(_skeleton(settings.reduced(1)[0].model_dump())).encode())


def _hardware() -> str:
    return _digest(f"{current_backend().identity()} {world.size}".encode())


def _path(settings: Input) -> Path:
    name = f"{_kind(settings)}-{_hardware()}-{source_digest()[:16]}.json"
    return cache_folder() / "tunings" / name


def store(settings: Input, choices: Choices) -> Path:
    """In place of what older code chose on this hardware."""
    schedules = {
        name: {variant: dataclasses.asdict(schedule) for variant, schedule in sorted(own)}
        for name, own in choices.schedules.items()
    }
    content = {"format": FORMAT, "version": VERSION, "options": choices.options}
    content["schedules"] = schedules
    content["digest"] = _digest(json.dumps(content).encode())
    (path := _path(settings)).parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(json.dumps(content, indent=1).encode())
    for older in set(path.parent.glob(f"{_kind(settings)}-{_hardware()}-*")) - {path}:
        older.unlink(missing_ok=True)
    return path


def _schedule(table: Any) -> Schedule:
    schedule = Schedule.from_dict(table)
    counts = schedule.members, schedule.warps, schedule.registers or 1, *schedule.tile
    is_typed = all(type(x) is type(getattr(Schedule, key)) for key, x in vars(schedule).items())
    if not is_typed or not all(type(n) is int and 0 < n < 2**16 for n in counts):
        raise ValueError(f"{table} is no schedule")
    return schedule


def read_choices(path: Path) -> Choices:
    try:
        content = parse_json(read_text(path, _MAX_BYTES), path)
        if (content["format"], content["version"]) != (FORMAT, VERSION):
            raise ValueError("it has another format")
        # Another schedule may not fit its kernel, and would leave work undone.
        if content.pop("digest", None) not in (None, _digest(json.dumps(content).encode())):
            raise ValueError("its digest does not match")
        schedules = {
            name: frozenset((variant, _schedule(table)) for variant, table in own.items())
            for name, own in content["schedules"].items()
        }
        return Choices(dict(content["options"]), schedules)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise FieldwrightError(f"{path} is damaged: {one_line(error)}") from None


def _stored(settings: Input) -> Choices:
    folder = cache_folder() / "tunings"
    if is_switched_off(current_backend()) or not os.path.isdir(folder):
        return Choices()
    if not (others := [path.name for path in folder.glob(f"{_kind(settings)}-*")]):
        return Choices()
    if (path := _path(settings)).name not in others:
        here = any(_hardware() in name for name in others)
        why = "were made for other " + ("code" if here else "hardware, threads, ranks or compiler")
    else:
        try:
            choices = read_choices(path)
        except FieldwrightError:
            why = f"in {path} are damaged"
        else:
            if choices != Choices():
                log(f"following the choices of `fieldwright tune` in {path}")
            return choices
    warnings.warn(
        f"the stored choices for this input {why}, and are ignored; run `fieldwright tune` again",
        stacklevel=1,
    )
    return Choices()


@contextmanager
def as_tuned(settings: Input) -> Iterator[None]:
    with following(world.first(lambda: _stored(settings))):
        yield
