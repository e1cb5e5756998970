"""The MPI job of which this process is a rank: waiting, gathering, and ending together."""

import atexit
import os
import pickle
import sys
import time
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from fieldwright.comm.cores import usable_cores

#: A rank that has waited this long sleeps between looks, and asks whether another has ended.
_PATIENCE_SECONDS = 0.5
#: How long a failed rank gives the others to fail too, so that the job ends with one message.
_GRACE_SECONDS = 3.0


class Job:
    """The communicator of the ranks, and the ways to wait on it.

    No call here blocks inside MPI, where a rank could notice neither signals nor lost peers.
    """

    def __init__(self, mpi: Any) -> None:
        self.MPI, self.comm, self._endings = mpi, mpi.COMM_WORLD.Dup(), mpi.COMM_WORLD.Dup()
        node = self.comm.Split_type(mpi.COMM_TYPE_SHARED)
        cores = usable_cores()
        self.rank_on_node, self.sharing_cores = node.rank, node.allgather(cores).count(cores)
        self.ranks_on_node = node.size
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
        """Leave the job in a forked child, whose messages would confuse the parent's peers."""
        self.is_forked, sys.excepthook = True, self._print_exception
        atexit.unregister(self._leave)

    def wait(self, requests: list[Any]) -> None:
        """Poll until these requests are complete. The job ends if a peer has left too early."""
        self._waits += 1
        impatient = time.monotonic() + _PATIENCE_SECONDS
        while not self.MPI.Request.Testall(requests):
            os.sched_yield()  # There may be more ranks than cores.
            if time.monotonic() > impatient:
                time.sleep(1e-4)
                if self._previous_ends.Test() and self._waits_of_previous[0] < self._waits:
                    self._abort(f"error: rank {self._previous} ended before the others", 1)

    def gather(self, value: Any) -> list[Any]:
        """A value from each rank, on all of them."""
        own = pickle.dumps(value)
        length, lengths = np.array([len(own)], np.int64), np.zeros(self.comm.size, np.int64)
        self.wait([self.comm.Iallgather(length, lengths)])
        contents = np.zeros(lengths.sum(), np.uint8)
        sent, received = [own, len(own), self.MPI.BYTE], [contents, lengths, self.MPI.BYTE]
        self.wait([self.comm.Iallgatherv(sent, received)])
        # This unpickles only what the ranks of this very job have sent.
        return [pickle.loads(part.data) for part in np.split(contents, lengths.cumsum()[:-1])]

    def fail(self, message: str, status: int) -> list[str]:
        """Wait for all ranks to fail too, or else abort. Rank 0 gets their distinct messages."""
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
        """At the exit, tell the next rank how often this one has waited."""
        if self.MPI.Is_finalized():
            return
        following, waits = (self.comm.rank + 1) % self.comm.size, np.array([self._waits], np.int64)
        requests = [self._endings.Isend(waits, following), self._previous_ends]
        while not self.MPI.Request.Testall(requests):
            time.sleep(1e-3)
