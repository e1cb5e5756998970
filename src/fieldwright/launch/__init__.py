"""From a `CompiledKernel` and its arguments to work on a device."""

IS_CORE = True  # Errors and profiles name the line that called this package, and none of its own.
