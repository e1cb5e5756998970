"""Whether this process has been given an NVIDIA GPU, found without CuPy and NVRTC."""

import ctypes
import os
from pathlib import Path

_DRIVER = "libcuda.so.1"
_DEVICE_FOLDER = Path("/dev")
#: CUDA_SUCCESS and CUDA_ERROR_NO_DEVICE of the driver's interface.
_SUCCESS, _NO_DEVICE = 0, 100


def sign_of_a_gpu() -> str | None:
    """What shows that there is a GPU, in words, or None if there is none or all are hidden."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    try:
        driver = ctypes.CDLL(_DRIVER)
    except OSError:
        trouble = f"{_DRIVER} cannot be loaded"
    else:
        status, version = driver.cuInit(0), ctypes.c_int()
        if status == _NO_DEVICE:
            return None
        if status == _SUCCESS:
            driver.cuDriverGetVersion(ctypes.byref(version))
            return f"its driver is for CUDA {version.value // 1000}.{version.value % 1000 // 10}"
        trouble = f"its driver does not start, with error {status}"
    # A batch system denies a job the files of those devices that it has not asked for.
    for device in sorted(_DEVICE_FOLDER.glob("nvidia[0-9]*")):
        if os.access(device, os.R_OK | os.W_OK):
            return f"{device} exists, but {trouble}"
    return None
