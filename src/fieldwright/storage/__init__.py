"""Arrays on a device, and their copies of other ranks' sites. Nothing here launches a kernel."""

IS_CORE = True  # Errors and profiles name the line that called this package, and none of its own.
