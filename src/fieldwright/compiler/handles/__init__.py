"""Arrays as formulas see them: `U[mu, x]` is a value, and this is where it gets an address."""
