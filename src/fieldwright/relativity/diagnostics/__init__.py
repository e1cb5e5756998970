"""What is measured of a spacetime: horizons, constraints, waves and their ringdown."""
