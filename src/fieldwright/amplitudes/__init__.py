"""The Standard Model at tree level. docs/amplitudes.md and docs/events.md explain it."""

from typing import TYPE_CHECKING, Any

from fieldwright.amplitudes.matrix_elements.matrix_element import MatrixElement

if TYPE_CHECKING:
    from fieldwright.amplitudes.events.simulation import cross_section

__all__ = ["MatrixElement", "cross_section"]


def __getattr__(name: str) -> Any:
    """Import `cross_section` when it is used, since a matrix element needs none of its imports."""
    if name != "cross_section":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fieldwright.amplitudes.events.simulation import cross_section

    return cross_section


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
