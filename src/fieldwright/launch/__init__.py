"""From a `CompiledKernel` and its arguments to work on a device."""
