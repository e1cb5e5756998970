"""The cores on which this process may run."""

import os


def usable_cores() -> set[int]:
    """Those to which a batch system has bound it. macOS binds none, and has no call to ask."""
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))
