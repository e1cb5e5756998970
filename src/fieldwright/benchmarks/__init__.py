"""What `fieldwright bench` times: kernels, the host's own costs, and whole jobs."""
