"""The kernels that compute |M|^2, from the currents of a process for definite helicities."""
