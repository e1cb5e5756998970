"""Dirac operators. docs/fermions.md gives the conventions."""
