"""Fields, buffers and random streams, and what they do through kernels."""

IS_CORE = True  # Errors and profiles name the line that called this package, and none of its own.
