"""Linear operators on fields, and solvers for them."""
