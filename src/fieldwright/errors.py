"""The errors that a user is meant to read."""


class FieldwrightError(Exception):
    """A mistake in input or set-up. The message names the cause and the place."""


class KernelError(FieldwrightError):
    """A formula that cannot become a kernel. The message starts with its file and line."""
