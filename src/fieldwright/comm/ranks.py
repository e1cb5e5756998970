"""The processes of an MPI job. Without a launcher there is one, and MPI is never loaded."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from fieldwright.comm.launchers import load_mpi, switch
from fieldwright.errors import FieldwrightError

if TYPE_CHECKING:
    import numpy as np

    from fieldwright.comm.job import Job

Result = TypeVar("Result")


class World:
    """The ranks as a program sees them. MPI is loaded when they are first asked for."""

    @cached_property
    def _joined(self) -> Job | None:
        if (mpi := load_mpi()) is None:
            return None
        from fieldwright.comm.job import Job

        return Job(mpi)

    @property
    def _job(self) -> Job | None:
        job = self._joined
        if job and job.is_forked:
            raise FieldwrightError(
                "a process that is forked from an MPI rank cannot take part in its job; start "
                'workers with multiprocessing.get_context("spawn"), and each is a run of its own'
            )
        return job

    @property
    def rank(self) -> int:
        """The number of this process, from 0."""
        return self._job.comm.rank if self._job else 0

    @property
    def size(self) -> int:
        """The number of ranks, which is 1 without an MPI launcher."""
        return self._job.comm.size if self._job else 1

    @property
    def _rank_on_node(self) -> int:
        return self._job.rank_on_node if self._job else 0

    @property
    def _sharing_cores(self) -> int:
        """How many ranks may run on the cores that this one may."""
        return self._job.sharing_cores if self._job else 1

    @cached_property
    def _is_cuda_aware(self) -> bool:
        """Open MPI and MPICH say so themselves. For others there is a variable."""
        if (told := switch("FIELDWRIGHT_CUDA_AWARE")) is not None:
            return told
        import ctypes

        assert self._job
        query = getattr(ctypes.CDLL(self._job.MPI.__file__), "MPIX_Query_cuda_support", None)
        return bool(query and query())

    def gather(self, value: Result) -> list[Result]:
        """Collect a value from every rank.

        Args:
            value: Something small that can be pickled.

        Returns:
            The values of all ranks in their order, on each of them.
        """
        return self._job.gather(value) if self._job else [value]

    def first(self, function: Callable[[], Result]) -> Result:
        """Call a function on rank 0 alone, for example to read or write a file.

        Args:
            function: It takes no arguments, and its result can be pickled.

        Returns:
            Its result, on all ranks. If it raises a `FieldwrightError` or `OSError`, all ranks do.
        """
        if not self._job:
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
        if self._job:
            self._job.fail(f"error: {error}", 1)

    def _add_up(self, array: np.ndarray) -> np.ndarray:
        """In place, over all ranks."""
        if job := self._job:
            job.wait([job.comm.Iallreduce(job.MPI.IN_PLACE, array)])
        return array

    def _fail(self, message: str, status: int) -> NoReturn:
        """End the whole job. If all ranks fail alike, the message appears once."""
        try:
            job = self._job
        except FieldwrightError:
            job = None
        for line in job.fail(message, status) if job else [message]:
            with suppress(OSError):  # The status counts, even if the log is closed.
                print(line, file=sys.stderr)
        sys.exit(status)


#: The processes of the MPI job, or this process alone. All ranks run the same program, and each
#: must make every call of `gather` and `first`.
world = World()
