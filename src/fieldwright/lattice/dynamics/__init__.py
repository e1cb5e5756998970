"""Markov chains of gauge fields: actions, hybrid Monte Carlo and the heat bath."""
