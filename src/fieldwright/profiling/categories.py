"""Categories of work, from patterns for the names of functions and regions."""

import fnmatch
import os
import re
from importlib.resources import files
from pathlib import Path

from fieldwright.errors import FieldwrightError
from fieldwright.files import one_line, read_text
from fieldwright.files.tables import parse_toml
from fieldwright.profiling.options import PRESETS

OTHER = "other"
_MAX_BYTES = 2**20


def preset_text(name: str) -> str:
    """The TOML of a preset, which a user may copy and edit."""
    if name not in PRESETS:
        raise FieldwrightError(f"there is no preset {name!r}; choose from {', '.join(PRESETS)}")
    return files(__package__).joinpath("presets", f"{name}.toml").read_text()


def _text(source: str | Path) -> str:
    if source in PRESETS:
        return preset_text(str(source))
    if not os.path.exists(source):
        raise FieldwrightError(
            f"there are no categories {source}; give a file, or one of {', '.join(PRESETS)}"
        )
    return read_text(source, _MAX_BYTES)


class Categories:
    """The categories of a preset or a file. The last of `names` takes what no pattern matches."""

    def __init__(self, source: str | Path) -> None:
        content = parse_toml(_text(source), source)
        table = content.pop("categories", None)
        if content.pop("format", 1) != 1 or content or not isinstance(table, dict):
            raise FieldwrightError(f"{source}: it must hold `format = 1` and [categories] alone")
        for name, patterns in table.items():
            if not isinstance(patterns, list) or not all(isinstance(p, str) for p in patterns):
                raise FieldwrightError(
                    f'{source}: `{one_line(name)}` must be a list, such as ["*Staple*"]'
                )
        self.source, self.names = str(source), [*table, OTHER]
        self._patterns = [
            re.compile("|".join(map(fnmatch.translate, own)) or "(?!)") for own in table.values()
        ]

    def number_of(self, name: str) -> int:
        """The place in `names` of the first category with a pattern that matches this function."""
        matching = (k for k, pattern in enumerate(self._patterns) if pattern.match(name))
        return next(matching, len(self._patterns))
