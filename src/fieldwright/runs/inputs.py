"""TOML inputs: reading them, overriding keys, and saying what is wrong with them and where."""

from __future__ import annotations

import difflib
import os
import re
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo

from fieldwright.errors import FieldwrightError
from fieldwright.files import one_line, read_text
from fieldwright.files.tables import MAX_TOML_DEPTH, check_limits, parse_toml

MAX_INPUT_BYTES = 2**20
#: In the table `versions` of a resolved input: the folder of its run at the time.
WRITTEN_IN = "written_in"


class Section(BaseModel):
    """A table of an input. Unknown keys, wrong types and infinities are errors."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)

    @staticmethod
    def folder_of(info: ValidationInfo) -> Path:
        """In a validator, where relative paths start: at the input's file."""
        return Path((info.context or {}).get("folder", ""))


class Input(Section):
    """A whole input. Each kind of simulation has a subclass."""

    format: Literal[1] = 1
    simulation: str

    #: The dotted keys that may change when a run is resumed. `*` stands for any table's number.
    may_change: ClassVar[tuple[str, ...]] = ()
    #: The dotted keys that name a small file, of which a run keeps a copy.
    cards: ClassVar[tuple[str, ...]] = ()
    #: Those that name large files or folders, which may move with the run or without it.
    paths: ClassVar[tuple[str, ...]] = ()

    def resumed(self, earlier: Mapping[str, Any]) -> Self:
        """This input with what it leaves open, such as a seed, taken from the run's stored one."""
        return self

    def reduced(self, length: int) -> tuple[Self, dict[str, float]]:
        """A short run of the same size, which does once all that this one does from time to time.

        It grows with `length`. With it comes, for some regions, how many times more work this run
        does in them.
        """
        return self, {}

    @classmethod
    def from_dict(cls, table: Mapping[str, Any], file: Path | None = None) -> Self:
        """Validate. `file` is named in errors, and relative paths start from its folder."""
        check_limits(table, file or "the input")
        if file and isinstance(origin := value_at(table, f"versions.{WRITTEN_IN}"), str):
            for key in cls.paths:
                if paths := value_at(table, key):
                    table = replaced(table, key, _moved(paths, origin, file.parent))
        # A resolved input records the versions that made it; they do not bind a new run.
        table = {key: value for key, value in table.items() if key != "versions"}
        try:
            return cls.model_validate(table, context={"folder": file.parent if file else Path()})
        except ValidationError as error:
            # A misspelt key also leaves a required one missing, so it is reported first.
            first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
            place = f"{file}{_line_of(file, first['loc'])}: " if file else ""
            problem = _explain(cls, first)
        except (ArithmeticError, OSError) as error:  # Checks compute, and look for files.
            place = f"{file}: " if file else ""
            kind = "a path cannot be used" if isinstance(error, OSError) else "a number is extreme"
            problem = f"{kind}: {error}"
        raise FieldwrightError(place + one_line(problem))


def read_input(path: str | Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The tables of a TOML file, with each `dotted.key=value` of `overrides` applied."""
    return overridden(parse_toml(read_text(path, MAX_INPUT_BYTES), path), overrides)


def value_at(table: Any, key: str) -> Any:
    """The value of a dotted key, or None."""
    for name in key.split("."):
        table = table.get(name) if isinstance(table, Mapping) else None
    return table


def replaced(table: Mapping[str, Any], key: str, value: Any) -> dict[str, Any]:
    """A copy of `table` in which a dotted key that it has gets another value."""
    name, _, rest = key.partition(".")
    return {**table, name: replaced(table[name], rest, value) if rest else value}


def _moved(path: Any, origin: str, folder: Path) -> Any:
    """Where a file is that was at `path` while the run was at `origin`, if both moved together."""
    if isinstance(path, list):
        return [_moved(one, origin, folder) for one in path]
    if not isinstance(path, str) or not os.path.isabs(path) or _is_there(path):
        return path
    beside = os.path.normpath(folder.resolve() / os.path.relpath(path, origin or "."))
    return beside if _is_there(beside) else path


def _is_there(path: str) -> bool:
    """A number after a folder may stand for one of its members, as in a PDF set."""
    folder, last = os.path.split(path)
    return os.path.exists(path) or (last.isdigit() and os.path.isdir(folder))


def overridden(table: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    for override in overrides:
        _apply(table, override)
    return table


def _apply(table: Any, override: str) -> None:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not key:
        raise FieldwrightError(
            f"--set takes key=value, such as gauge.beta=6.0, not {override!r:.80}"
        )
    try:
        parsed = parse_toml(f"value = {text}", "--set")
    except FieldwrightError:
        parsed = {}
    # The shell has usually eaten the quotes of a string.
    value = parsed["value"] if len(parsed) == 1 else text
    *parents, last = key.split(".")
    if len(parents) >= MAX_TOML_DEPTH:
        raise FieldwrightError(f"--set {key:.40}...: a key has at most {MAX_TOML_DEPTH} parts")
    try:
        for name in parents:
            table = table[int(name)] if isinstance(table, list) else table.setdefault(name, {})
        table[int(last) if isinstance(table, list) else last] = value
    except (AttributeError, IndexError, TypeError, ValueError):
        raise FieldwrightError(
            one_line(f"--set {override}: the input has no place `{key}`")
        ) from None


def _explain(model: type[Section], error: Any) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f"unknown key `{key}`{_suggestion(model, error['loc'])}"
    if error["type"] == "missing":
        return f"the key `{key}` is missing"
    if error["type"] == "value_error":
        return f"`{key}`: " * bool(key) + str(error["ctx"]["error"])
    wanted = "should be a table" if error["type"] == "model_type" else error["msg"]
    return f"`{key}` {wanted.removeprefix('Input ')}, not {error['input']!r:.80}"


def _keys(model: type[Section], prefix: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    for name, field in model.model_fields.items():
        yield *prefix, name
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if not typing.get_args(kind) and isinstance(kind, type) and issubclass(kind, Section):
                yield from _keys(kind, (*prefix, name))


def _suggestion(model: type[Section], location: Sequence[Any]) -> str:
    *table, wrong = (part for part in location if isinstance(part, str))
    everywhere = sorted(_keys(model), key=len)
    here = [key for key in everywhere if list(key[:-1]) == table]
    misplaced = [key for key in everywhere if key[-1] == wrong]
    for keys in (misplaced, here, everywhere):
        if close := difflib.get_close_matches(wrong.lower(), [key[-1] for key in keys], n=1):
            return f"; did you mean `{'.'.join(next(k for k in keys if k[-1] == close[0]))}`?"
    return f"; the keys here are {', '.join(key[-1] for key in here)}"


def _line_of(file: Path, location: Sequence[Any]) -> str:
    """ ":12" if exactly one line sets the key or opens the table, since TOML readers do not say."""
    if not file.is_file():  # A pipe cannot be read twice.
        return ""
    wanted, table, found = ".".join(p for p in location if isinstance(p, str)), "", []
    for number, line in enumerate(read_text(file, MAX_INPUT_BYTES).split("\n"), 1):
        if header := re.match(r"\s*\[+\s*([\w.-]+)\s*\]", line):
            table = header[1] + "."
            found += [number] * (header[1] == wanted)
        elif (key := re.match(r"\s*([\w.-]+)\s*=", line)) and table + key[1] == wanted:
            found.append(number)
    return f":{found[0]}" if len(found) == 1 else ""
