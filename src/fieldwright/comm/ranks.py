"""The processes of an MPI job. Without a launcher there is one, and MPI is never loaded."""

from __future__ import annotations

import atexit
import ctypes
import os
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, NoReturn, TypeVar

import numpy as np

from fieldwright.errors import FieldwrightError

Result = TypeVar("Result")

#: The number of ranks, from Open MPI, MVAPICH, and whatever speaks PMI: the launchers of MPICH and
#: Intel MPI, Flux, and some of Slurm's plug-ins.
_JOB_SIZES = ("OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "MVP_COMM_WORLD_SIZE", "PMI_SIZE")
#: Some launchers do not tell that. `mpiexec -pmi-port`, PMIx, and Cray's PALS and ALPS give the
#: number of this rank, and perhaps how many are on its node.
_RANKS = ("PMI_ID", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE")
_NODE_SIZES = ("MPI_LOCALNRANKS", "PALS_LOCAL_SIZE")
#: The tasks of a batch system's step. Another launcher that starts within it inherits them.
_STEP_SIZES = ("SLURM_STEP_NUM_TASKS", "FLUX_JOB_SIZE")
#: A rank sets this, so that the programs which it starts do not take themselves for that rank.
_TAKEN = "FIELDWRIGHT_RANK_TAKEN"
#: A rank that has waited this long sleeps between looks, and asks whether another has ended.
_PATIENCE_SECONDS = 0.5
#: How long a failed rank gives the others to fail too, so that the job ends with one message.
_GRACE_SECONDS = 3.0


def _switch(variable: str) -> bool | None:
    """The value of a variable that is 0 or 1, or None if it is not set."""
    value = os.environ.get(variable, "")
    if value not in ("", "0", "1"):
        raise FieldwrightError(f"{variable} is 0 or 1, not {value!r}")
    return value == "1" if value else None


def _numbers(variables: tuple[str, ...]) -> list[int]:
    values = (os.environ.get(variable, "") for variable in variables)
    return [int(value) for value in values if value.isdecimal()]


def _launched() -> tuple[int, bool]:
    """How many processes were surely started, and whether only MPI can tell if there are more."""
    sizes, ranks, steps = _numbers(_JOB_SIZES), _numbers(_RANKS), _numbers(_STEP_SIZES)
    at_least = max([1, *_numbers(_NODE_SIZES), *(rank + 1 for rank in ranks)])
    if sizes:  # Of nested launchers, nothing says which is the inner one.
        return max(sizes), max([at_least, *steps]) > 1 or "PMI_ID" in os.environ
    if not ranks or os.environ.get("PMIX_NAMESPACE", "").startswith("slurm."):
        return max([at_least, *steps]), "PMI_ID" in os.environ
    return at_least, True


def _place() -> str:
    """What a rank shares with its children, but not with the ranks of a launcher that it starts."""
    values = (os.environ.get(name, "") for name in ("PMI_RANK", *_RANKS, *_JOB_SIZES))
    return ",".join([os.uname().nodename, str(os.getpgrp()), *values])


def _join() -> _Job | None:
    """The MPI job of which this process is a rank, if any."""
    wanted = _switch("FIELDWRIGHT_MPI")
    if wanted is False or os.environ.get(_TAKEN) == _place():
        return None
    at_least, is_open = _launched()
    is_needed = wanted or at_least > 1
    if not is_needed and not is_open:
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        if not is_needed:  # If there are other ranks, they know of this one and will refuse.
            return None
        raise FieldwrightError(
            f"several ranks need the package's `mpi` extra and an MPI library: {error}"
        ) from error
    if MPI.COMM_WORLD.size == 1 and at_least > 1:
        raise FieldwrightError(
            f"at least {at_least} processes were started, but mpi4py sees 1; use the launcher of "
            f"{MPI.get_vendor()[0]}, or FIELDWRIGHT_MPI=0 for independent runs"
        )
    os.environ[_TAKEN] = _place()
    return _Job(MPI) if wanted or MPI.COMM_WORLD.size > 1 else None


class World:
    """All ranks run the same program, and each must make every call of `gather` and `first`."""

    @cached_property
    def _joined(self) -> _Job | None:
        return _join()

    @property
    def _job(self) -> _Job | None:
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
        if (told := _switch("FIELDWRIGHT_CUDA_AWARE")) is not None:
            return told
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
            with suppress(OSError):  # The status counts, even if the log is closed.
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
        self.is_forked = False
        os.register_at_fork(after_in_child=self._disown)

    def _disown(self) -> None:
        """MPI's connections are the parent's, which a word from the child would confuse."""
        self.is_forked, sys.excepthook = True, self._print_exception
        atexit.unregister(self._leave)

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
        with suppress(OSError):  # The job must end, even if the log is closed.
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
