"""Profiles of named kernels, set against the measured limits of the machine."""
