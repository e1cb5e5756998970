"""Particles, vertices and parameters: what a model is, and the Standard Model as one."""
