"""The scalar graph: tracing, simplifying, scheduling and counting. See docs/architecture.md."""

IS_CORE = True  # Errors and profiles name the line that called this package, and none of its own.
