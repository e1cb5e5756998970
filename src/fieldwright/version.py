"""The version of the package, and when this process began to load it."""

import time

#: The version of Fieldwright, as text.
__version__ = "0.2.0"
#: A source file that has changed since then may differ from the code that is running.
IMPORTED_AT = time.time_ns()
