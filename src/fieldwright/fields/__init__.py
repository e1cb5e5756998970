"""Fields, buffers and random streams, and what they do through kernels."""
