"""Random momenta and their density, cuts, and the search for divergences."""
