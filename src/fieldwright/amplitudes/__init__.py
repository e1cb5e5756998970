"""The Standard Model at tree level. docs/amplitudes.md and docs/events.md explain it."""

from fieldwright.amplitudes.events.simulation import cross_section
from fieldwright.amplitudes.matrix_elements.matrix_element import MatrixElement

__all__ = ["MatrixElement", "cross_section"]
