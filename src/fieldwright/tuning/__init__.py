"""Choosing among schedules and algorithms by timing them."""

IS_CORE = True  # Errors and profiles name the line that called this package, and none of its own.
