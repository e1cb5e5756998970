"""Tree-level matrix elements of the Standard Model. docs/amplitudes.md explains them."""

from fieldwright.amplitudes.matrix_element import MatrixElement

__all__ = ["MatrixElement"]
