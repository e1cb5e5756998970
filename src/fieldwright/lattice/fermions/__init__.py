"""Dirac operators, and what is measured with them. docs/fermions.md gives the conventions."""
