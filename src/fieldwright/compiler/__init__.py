"""From a formula and the kinds of its arguments to a `CompiledKernel`."""

IS_CORE = True  # Errors and profiles name the line that called this package, and none of its own.
