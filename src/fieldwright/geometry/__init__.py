"""Geometry, and the way from a site to its address in memory."""

IS_CORE = True  # Errors and profiles name the line that called this package, and none of its own.
