"""Black holes in numerical relativity. docs/relativity.md explains it."""

from fieldwright.relativity.orbits import quasi_circular
from fieldwright.relativity.punctures import Puncture, PunctureData, solve_punctures

__all__ = ["Puncture", "PunctureData", "quasi_circular", "solve_punctures"]
