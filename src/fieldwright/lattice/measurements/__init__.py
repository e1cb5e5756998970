"""Quark sources, propagators and meson correlators."""
