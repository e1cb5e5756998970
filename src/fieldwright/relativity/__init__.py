"""Black holes in numerical relativity. docs/relativity.md explains it."""

from fieldwright.relativity.initial_data.orbits import quasi_circular
from fieldwright.relativity.initial_data.punctures import Puncture, PunctureData, solve_punctures

__all__ = ["Puncture", "PunctureData", "quasi_circular", "solve_punctures"]
