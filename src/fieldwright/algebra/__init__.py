"""Complex numbers, vectors and matrices over any scalar: traced, ordinary or NumPy arrays."""
