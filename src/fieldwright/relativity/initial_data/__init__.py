"""Punctures that satisfy the constraints, and the momenta that put two of them in orbit."""
