"""Choosing among schedules and algorithms by timing them."""
