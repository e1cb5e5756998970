"""From a formula and the kinds of its arguments to a `CompiledKernel`."""
