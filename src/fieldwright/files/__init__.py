"""Reading text within limits, and writing files so that readers see all of one or none of it."""

from fieldwright.files.output import atomic_write, refuse_existing
from fieldwright.files.tables import parse_json, parse_toml, toml_text
from fieldwright.files.text import log, one_line, read_text

__all__ = [
    "atomic_write",
    "log",
    "one_line",
    "parse_json",
    "parse_toml",
    "read_text",
    "refuse_existing",
    "toml_text",
]
