"""SIMD CPUs: C with explicit vectors, threaded by OpenMP."""

from fieldwright.backends.cpu.runtime import CpuBackend as create  # noqa: N813

__all__ = ["create"]
