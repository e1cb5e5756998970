"""Any OpenCL device with double precision and 64-bit atomics, through pyopencl."""

from fieldwright.backends.opencl.runtime import OpenClBackend as create  # noqa: N813

__all__ = ["create"]
