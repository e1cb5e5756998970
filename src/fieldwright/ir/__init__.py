"""The scalar graph: tracing, simplifying, scheduling and counting. See docs/architecture.md."""
