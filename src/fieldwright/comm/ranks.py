"""`fw.world`: the ranks of an MPI job, as a user's program sees them."""

from collections.abc import Callable
from typing import Any, TypeVar

from fieldwright.comm.this_process import ThisProcess, process
from fieldwright.errors import FieldwrightError

Result = TypeVar("Result")


class World:
    """The ranks of the job. MPI is loaded when they are first asked for."""

    def __init__(self, own: ThisProcess) -> None:
        self._process = own

    @property
    def rank(self) -> int:
        """The number of this process, from 0."""
        return self._process.job.comm.rank if self._process.job else 0

    @property
    def size(self) -> int:
        """The number of ranks, which is 1 without an MPI launcher."""
        return self._process.job.comm.size if self._process.job else 1

    def gather(self, value: Result) -> list[Result]:
        """Collect a value from every rank.

        Args:
            value: Something small that can be pickled.

        Returns:
            The values of all ranks in their order, on each of them.
        """
        return self._process.job.gather(value) if self._process.job else [value]

    def first(self, function: Callable[[], Result]) -> Result:
        """Call a function on rank 0 alone, for example to read or write a file.

        Args:
            function: It takes no arguments, and its result can be pickled.

        Returns:
            Its result, on all ranks. If it raises a `FieldwrightError` or `OSError`, all ranks do.
        """
        if not self._process.job:
            return function()
        outcome: Any = None
        if not self.rank:
            try:
                outcome = function()
            except (FieldwrightError, OSError) as error:
                outcome = error
        outcome = self.gather(outcome)[0]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome  # type: ignore[no-any-return]

    def share(self, error: Exception) -> None:
        """Make sure that all ranks have an error, before they handle it together.

        If the others do not make this call within a few seconds, the job ends.

        Args:
            error: The one that this rank has caught.
        """
        if self._process.job:
            self._process.job.fail(f"error: {error}", 1)


#: The processes of the MPI job, or this process alone. All ranks run the same program, and each
#: must make every call of `gather` and `first`.
world = World(process)
