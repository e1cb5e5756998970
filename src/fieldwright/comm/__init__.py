"""MPI ranks, their messages and their global sums."""

from fieldwright.comm.ranks import world

__all__ = ["world"]
