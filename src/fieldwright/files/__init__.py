"""Files and messages for applications.

These read text within limits, and write files so that a reader sees all of one or none of it.
"""

from fieldwright.files.output import atomic_write, refuse_existing
from fieldwright.files.tables import toml_text
from fieldwright.files.text import log, one_line, read_text, shape_text

__all__ = [
    "atomic_write",
    "log",
    "one_line",
    "read_text",
    "refuse_existing",
    "shape_text",
    "toml_text",
]
