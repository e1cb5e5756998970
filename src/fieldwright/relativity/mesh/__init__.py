"""Nested, moving boxes of cells, and the finite differences and time steps on them."""
