"""The intermediate representation: a graph of scalar operations, which tracing a formula records.

`graph.py` has the data structures, `operations.py` specifies each operation, `values.py` records
them, and `passes/` prepares a graph for the back ends. See docs/architecture.md.
"""

IS_CORE = True  # Errors and profiles name the line that called this package, and none of its own.
