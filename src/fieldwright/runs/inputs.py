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
#: The key in the table `versions` of a resolved input that gives its run's folder at the time.
WRITTEN_IN = "written_in"


class Section(BaseModel):
    """A pydantic model of one table of an input.

    Unknown keys, wrong types and numbers that are not finite are errors.

    Example:
        >>> class Potential(runs.Section):
        ...     mass: float
        ...     coupling: float = 0.0
    """

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)

    @staticmethod
    def folder_of(info: ValidationInfo) -> Path:
        """Tell a validator where relative paths start.

        Args:
            info: What pydantic has passed to the validator.

        Returns:
            The folder of the input's file, or the current one if there is no file.
        """
        return Path((info.context or {}).get("folder", ""))


class Input(Section):
    """The model of a whole input. Each kind of simulation has a subclass.

    Attributes:
        format: The version of the input format.
        simulation: The name of the kind of simulation.
        may_change: On the class, the dotted keys that may change when a run is resumed. `*` stands
            for the number of any table in a list.
        cards: On the class, the dotted keys that name a small file, of which a run keeps a copy.
        paths: On the class, the dotted keys that name large files or folders, which may move with
            the run or without it.
    """

    format: Literal[1] = 1
    simulation: str

    may_change: ClassVar[tuple[str, ...]] = ()
    cards: ClassVar[tuple[str, ...]] = ()
    paths: ClassVar[tuple[str, ...]] = ()

    def resumed(self, earlier: Mapping[str, Any]) -> Self:
        """Fill in what this input leaves open, such as a seed, when a run is resumed.

        Args:
            earlier: The tables of the input that the run has stored.

        Returns:
            The input to go on with. Unless a subclass overrides this, it is unchanged.
        """
        return self

    def reduced(self, length: int) -> tuple[Self, dict[str, float]]:
        """Make a short run of the same size, for `fieldwright tune`.

        It should do once all that this run does from time to time.

        Args:
            length: A small count, with which the short run grows.

        Returns:
            Its input, and for some regions of the profile how many times more work the whole run
            does in them. Unless a subclass overrides this, the input is unchanged.
        """
        return self, {}

    @classmethod
    def from_dict(cls, table: Mapping[str, Any], file: Path | None = None) -> Self:
        """Check tables against this model.

        Args:
            table: The tables, as from `read_input`.
            file: Where they come from. Errors name it, and relative paths start from its folder.

        Returns:
            The input.

        Raises:
            FieldwrightError: For the first mistake, with its key and if possible its line.
        """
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
    """Read a TOML input.

    Args:
        path: The file.
        overrides: Changes to its keys, such as "gauge.beta=6.0".

    Returns:
        Its tables, for `Input.from_dict`.
    """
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
    """Whether a path exists. A number after a folder may stand for a member, as in a PDF set."""
    folder, last = os.path.split(path)
    return os.path.exists(path) or (last.isdigit() and os.path.isdir(folder))


def overridden(table: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Apply each `dotted.key=value` to the tables, in place, and return them."""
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
    """One of pydantic's errors in the words of an input file."""
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        return f"unknown key `{key}`{_suggestion(model, error['loc'])}"
    if error["type"] == "missing":
        return f"the key `{key}` is missing"
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
        return f"`{key}`: {problem}" if key else problem
    wanted = "should be a table" if error["type"] == "model_type" else error["msg"]
    return f"`{key}` {wanted.removeprefix('Input ')}, not {error['input']!r:.80}"


def _keys(model: type[Section], prefix: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yield every key of a model and of the tables within it, as a tuple of names."""
    for name, field in model.model_fields.items():
        yield *prefix, name
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if not typing.get_args(kind) and isinstance(kind, type) and issubclass(kind, Section):
                yield from _keys(kind, (*prefix, name))


def _suggestion(model: type[Section], location: Sequence[Any]) -> str:
    """The end of the message for an unknown key: what may have been meant."""
    *table, wrong = (part for part in location if isinstance(part, str))
    everywhere = sorted(_keys(model), key=len)
    here = [key for key in everywhere if list(key[:-1]) == table]
    misplaced = [key for key in everywhere if key[-1] == wrong]
    for keys in (misplaced, here, everywhere):
        if close := difflib.get_close_matches(wrong.lower(), [key[-1] for key in keys], n=1):
            return f"; did you mean `{'.'.join(next(k for k in keys if k[-1] == close[0]))}`?"
    return f"; the keys here are {', '.join(key[-1] for key in here)}"


def _line_of(file: Path, location: Sequence[Any]) -> str:
    """A text such as ":12" if exactly one line sets the key, since TOML readers do not tell."""
    if not file.is_file():  # A pipe cannot be read twice.
        return ""
    wanted, table, found = ".".join(p for p in location if isinstance(p, str)), "", []
    for number, line in enumerate(read_text(file, MAX_INPUT_BYTES).split("\n"), 1):
        if header := re.match(r"\s*\[+\s*([\w.-]+)\s*\]", line):
            table = header[1] + "."
            if header[1] == wanted:
                found.append(number)
        elif (key := re.match(r"\s*([\w.-]+)\s*=", line)) and table + key[1] == wanted:
            found.append(number)
    return f":{found[0]}" if len(found) == 1 else ""
