"""Fields, kernels, reductions, random numbers, recorded sequences and timing regions."""
