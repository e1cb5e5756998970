"""TOML and JSON, within limits that keep a damaged file from taking all time or memory."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote, unquote_to_bytes

import tomli_w

from fieldwright.errors import FieldwrightError
from fieldwright.files.text import one_line

MAX_TOML_DEPTH, MAX_JSON_DEPTH = 32, 200
#: The limit for all dotted keys together. The reader needs about a kilobyte for each part.
MAX_KEY_PARTS = 20_000
_MAX_INTEGER_BITS = 2048
#: The closing quotes are optional, so that no text is searched twice.
_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'[^'\n]*+'?"
    r"|#[^\n]*+",
    re.DOTALL,
)
#: Python reads a byte of a file name that is not UTF-8 as one of these.
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_URI = "file:"


def parse_toml(text: str, place: object) -> dict[str, Any]:
    """The tables in `text`. Errors begin with `place`, such as the name of its file."""
    _check_keys(text, place)
    try:
        table = tomllib.loads(text)
    except ValueError as error:
        raise FieldwrightError(f"{place}: not valid TOML: {one_line(error)}") from None
    except RecursionError:
        raise _too_deep(place, MAX_TOML_DEPTH) from None
    check_limits(table, place)
    return dict(_with_strings(table, _from_uri))


def parse_json(text: str | bytes, place: object, **hooks: Any) -> Any:
    """The value in `text`. Errors begin with `place`, and `hooks` are those of `json.loads`."""
    try:
        value = json.loads(text, **hooks)
    except ValueError as error:
        raise FieldwrightError(f"{place} is cut off or damaged: {one_line(error)}") from None
    except RecursionError:
        raise _too_deep(place, MAX_JSON_DEPTH) from None
    check_limits(value, place, MAX_JSON_DEPTH)
    return value


def toml_text(table: Mapping[str, Any]) -> str:
    """Write tables as TOML.

    Args:
        table: The top-level table. A file name in it that is not UTF-8 becomes a URI, such as
            file:/caf%E9, which reading an input turns back.

    Returns:
        The text.
    """
    return tomli_w.dumps(_with_strings(table, _as_uri))


def check_limits(value: Any, place: object, depth: int = MAX_TOML_DEPTH) -> None:
    """Refuse what is nested more than `depth` deep, and integers too long to print."""
    level = [value]
    for _ in range(depth + 1):
        if any(isinstance(x, int) and x.bit_length() > _MAX_INTEGER_BITS for x in level):
            raise FieldwrightError(f"{place}: an integer has more than {_MAX_INTEGER_BITS} bits")
        inner: list[Any] = []
        for x in level:
            if isinstance(x, dict | list):
                inner += x.values() if isinstance(x, dict) else x
        if not (level := inner):
            return
    raise _too_deep(place, depth)


def _too_deep(place: object, depth: int) -> FieldwrightError:
    return FieldwrightError(
        f"{place}: arrays or tables are nested too deeply; the limit is {depth}"
    )


def _check_keys(text: str, place: object) -> None:
    """Refuse long dotted keys before parsing: tomllib's cost grows as their length squared."""
    bare = _STRING_OR_COMMENT.sub(lambda found: "\n" * found[0].count("\n"), text)
    parts = 0
    for number, line in enumerate(bare.split("\n"), 1):
        for word in re.split(r"[=,\[\]{}]", line) if "." in line else ():
            dots = word.count(".")
            if dots >= MAX_TOML_DEPTH:
                raise _too_deep(f"{place}:{number}", MAX_TOML_DEPTH)
            if dots > 1:  # A number has at most one.
                parts += dots + 1
    if parts > MAX_KEY_PARTS:
        raise FieldwrightError(f"{place}: its dotted keys have more than {MAX_KEY_PARTS:,} parts")


def _with_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of nested tables and lists in which `change` has been applied to each string."""
    if isinstance(value, Mapping):
        return {key: _with_strings(inner, change) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_with_strings(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value


def _as_uri(text: str) -> str:
    return _URI + quote(os.fsencode(text)) if _NOT_UTF8.search(text) else text


def _from_uri(text: str) -> str:
    if not text.startswith(_URI):
        return text
    name = os.fsdecode(unquote_to_bytes(text.removeprefix(_URI)))
    return name if _NOT_UTF8.search(name) else text
