"""Geometry, and the way from a site to its address in memory."""
