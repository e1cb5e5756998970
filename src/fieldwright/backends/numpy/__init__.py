"""An interpreter of the graph: the oracle for the other back ends, and the debugger."""

from fieldwright.backends.numpy.runtime import NumpyBackend as create  # noqa: N813

__all__ = ["create"]
