"""NVIDIA GPUs: CUDA C++ compiled by NVRTC and launched through CuPy."""

from fieldwright.backends.cuda.runtime import CudaBackend as create  # noqa: N813

__all__ = ["create"]
