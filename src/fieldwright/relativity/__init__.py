"""Black holes in numerical relativity. docs/relativity.md explains it."""

from fieldwright.relativity.amss_input import read_amss_input
from fieldwright.relativity.orbits import quasi_circular
from fieldwright.relativity.punctures import Puncture, PunctureData, solve_punctures

__all__ = ["Puncture", "PunctureData", "quasi_circular", "read_amss_input", "solve_punctures"]
