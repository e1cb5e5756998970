"""Complex numbers, vectors and matrices over any scalar: traced, ordinary or NumPy arrays."""

IS_CORE = True  # Errors and profiles name the line that called this package, and none of its own.
