"""The processes of an MPI job. Without a launcher there is one, and MPI is never loaded."""

from __future__ import annotations

import atexit
import ctypes
import os
import pickle
import sys
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn, TypeVar

import numpy as np

from fieldwright.errors import FieldwrightError

Result = TypeVar("Result")

#: Where Open MPI, MPICH and its kin, Slurm and Cray's launcher say how many they have started.
_JOB_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS", "PALS_LOCAL_SIZE")
#: A rank that has waited this long sleeps between looks, and asks whether another has ended.
_PATIENCE_SECONDS = 0.5
#: How long a failed rank gives the others to fail too, so that the job ends with one message.
_GRACE_SECONDS = 3.0


class World:
    """All ranks run the same program, and each must make every call of `gather` and `first`."""

    @cached_property
    def _job(self) -> _Job | None:
        launched = max((int(os.environ.get(name) or 0) for name in _JOB_SIZES), default=0)
        wanted = os.environ.get("FIELDWRIGHT_MPI")
        if wanted == "0" or not (launched > 1 or wanted == "1"):
            return None
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise FieldwrightError(
                f"several ranks need the package's `mpi` extra and an MPI library: {error}"
            ) from error
        if MPI.COMM_WORLD.size < launched:
            raise FieldwrightError(
                f"{launched} processes were started, but mpi4py sees {MPI.COMM_WORLD.size}; use "
                f"the launcher of {MPI.get_vendor()[0]}, or FIELDWRIGHT_MPI=0 for independent runs"
            )
        return _Job(MPI)

    @property
    def rank(self) -> int:
        """The number of this process, from 0."""
        return self._job.comm.rank if self._job else 0

    @property
    def size(self) -> int:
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
        if told := os.environ.get("FIELDWRIGHT_CUDA_AWARE"):
            return told == "1"
        assert self._job
        query = getattr(ctypes.CDLL(self._job.MPI.__file__), "MPIX_Query_cuda_support", None)
        return bool(query and query())

    def gather(self, value: Result) -> list[Result]:
        """A small value from each rank, on all of them."""
        return self._job.gather(value) if self._job else [value]

    def first(self, function: Callable[[], Result]) -> Result:
        """Call `function` on rank 0 alone. All ranks get its result, or its FieldwrightError."""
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
        """Before ranks handle an error together: this ends the job unless all have one."""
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
            print(line, file=sys.stderr)
        sys.exit(status)


class _Job:
    """No call here blocks inside MPI, where a rank could notice neither signals nor lost peers."""

    def __init__(self, mpi: Any) -> None:
        self.MPI, self.comm, self._endings = mpi, mpi.COMM_WORLD.Dup(), mpi.COMM_WORLD.Dup()
        node = self.comm.Split_type(mpi.COMM_TYPE_SHARED)
        cores = os.sched_getaffinity(0)
        self.rank_on_node, self.sharing_cores = node.rank, node.allgather(cores).count(cores)
        # At its end each rank tells the next how often it has waited. If the next one waits more
        # often than that, it waits in vain.
        self._waits, self._previous = 0, (self.comm.rank - 1) % self.comm.size
        self._waits_of_previous = np.zeros(1, np.int64)
        self._previous_ends = self._endings.Irecv(self._waits_of_previous, self._previous)
        self._print_exception, sys.excepthook = sys.excepthook, self._on_exception
        atexit.register(self._leave)

    def wait(self, requests: list[Any]) -> None:
        self._waits += 1
        impatient = time.monotonic() + _PATIENCE_SECONDS
        while not self.MPI.Request.Testall(requests):
            os.sched_yield()  # There may be more ranks than cores.
            if time.monotonic() > impatient:
                time.sleep(1e-4)
                if self._previous_ends.Test() and self._waits_of_previous[0] < self._waits:
                    self._abort(f"error: rank {self._previous} ended before the others", 1)

    def gather(self, value: Any) -> list[Any]:
        own, lengths = pickle.dumps(value), np.zeros(self.comm.size, np.int64)
        self.wait([self.comm.Iallgather(length := np.array([len(own)], np.int64), lengths)])
        contents = np.zeros(lengths.sum(), np.uint8)
        self.wait(
            [
                self.comm.Iallgatherv(
                    [own, length[0], self.MPI.BYTE], [contents, lengths, self.MPI.BYTE]
                )
            ]
        )
        # Only what the ranks of this very job have pickled.
        return [pickle.loads(part.data) for part in np.split(contents, lengths.cumsum()[:-1])]

    def fail(self, message: str, status: int) -> list[str]:
        everyone, deadline = self._endings.Ibarrier(), time.monotonic() + _GRACE_SECONDS
        while not everyone.Test():
            time.sleep(1e-3)
            if time.monotonic() > deadline:
                self._abort(f"{message} (on rank {self.comm.rank})", status)
        messages = self._endings.gather(message)
        return list(dict.fromkeys(messages or []))

    def _on_exception(self, *exception: Any) -> None:
        self._print_exception(*exception)
        self._abort(f"rank {self.comm.rank} ends the job", 1)

    def _abort(self, message: str, status: int) -> NoReturn:
        print(message, file=sys.stderr, flush=True)
        sys.stdout.flush()
        time.sleep(0.2)  # The launcher drops what it has not yet passed on.
        self.MPI.COMM_WORLD.Abort(status)
        os._exit(status)  # Abort may return before the launcher has acted.

    def _leave(self) -> None:
        if self.MPI.Is_finalized():
            return
        following, waits = (self.comm.rank + 1) % self.comm.size, np.array([self._waits], np.int64)
        requests = [self._endings.Isend(waits, following), self._previous_ends]
        while not self.MPI.Request.Testall(requests):
            time.sleep(1e-3)


world = World()
