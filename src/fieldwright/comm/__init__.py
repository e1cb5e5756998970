"""MPI ranks, their messages and their global sums.

`world` is public, as `fw.world`. `process` is the interface for the rest of the core.
"""

from fieldwright.comm.cores import usable_cores
from fieldwright.comm.ranks import world
from fieldwright.comm.this_process import process

__all__ = ["process", "usable_cores", "world"]
