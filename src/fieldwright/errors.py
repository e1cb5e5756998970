"""The errors that a user is meant to read."""


class FieldwrightError(Exception):
    """A mistake in input or set-up. The message names the cause and the place."""


class KernelError(FieldwrightError):
    """A formula that cannot become a kernel. The message starts with its file and line."""


class Interrupted(FieldwrightError):
    """A run was asked to stop, and has written a checkpoint.

    Raise it after the checkpoint that `Run.stop_requested` has asked for. The run still saves its
    profile, and the command ends with status 130.
    """
