"""Names that a module exports without importing them until they are used.

NumPy, pydantic and the compiler take half a second to import, and many commands need none of them.
"""

import ast
import importlib
import sys
from collections.abc import Callable
from typing import Any


def lazy_imports(module_name: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Make the `__getattr__` and `__dir__` of a module (PEP 562).

    The module lists its imports once, under `if TYPE_CHECKING:`, where type checkers and editors
    see them. Each is carried out when its name is first asked for.
    """
    module = sys.modules[module_name]
    homes = _deferred_imports(module.__loader__.get_source(module_name))  # type: ignore[union-attr]

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {module_name!r} has no attribute {name!r}")
        value = getattr(importlib.import_module(homes[name]), name)
        setattr(module, name, value)  # Python asks only for names that the module lacks.
        return value

    def names() -> list[str]:
        return sorted({*vars(module), *homes})

    return find, names


def _deferred_imports(source: str) -> dict[str, str]:
    """The module from which each name under `if TYPE_CHECKING:` is imported."""
    homes: dict[str, str] = {}
    for block in ast.parse(source).body:
        if isinstance(block, ast.If) and ast.unparse(block.test) == "TYPE_CHECKING":
            for statement in block.body:
                if isinstance(statement, ast.ImportFrom) and statement.module:
                    homes |= {alias.name: statement.module for alias in statement.names}
    return homes
