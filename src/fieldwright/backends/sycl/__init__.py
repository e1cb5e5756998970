"""SYCL 2020 with named kernels, compiled by icpx or AdaptiveCpp and loaded as shared libraries."""

from fieldwright.backends.sycl.runtime import SyclBackend as create  # noqa: N813

__all__ = ["create"]
