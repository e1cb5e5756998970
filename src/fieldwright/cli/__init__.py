"""The `fieldwright` command."""

import sys
import warnings

from fieldwright.cli.app import app
from fieldwright.errors import FieldwrightError
from fieldwright.runs import Interrupted


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        app(prog_name="fieldwright")
    except Interrupted as stopped:
        print(stopped, file=sys.stderr)
        sys.exit(130)
    except (FieldwrightError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError as error:
        sys.exit(f"error: out of memory: {error}")
