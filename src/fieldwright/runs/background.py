"""Waiting for the disk on a thread, so that the device need not wait too."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack

#: A run that gets this many tasks ahead of its disk waits for it.
_MAX_PENDING = 8


class Background:
    """A queue of tasks, which one thread does in order.

    After a task has failed, no later one is done, and every call here raises its error. So a
    checkpoint never appears if a file that was written before it has been lost.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="fieldwright-files")
        self._pending: deque[tuple[Future[None], ExitStack]] = deque()
        self.error: BaseException | None = None
        #: How many tasks have been queued so far.
        self.count = 0

    def submit(self, task: Callable[[], None], held: ExitStack | None = None) -> None:
        """Queue a task. What `held` would close is kept open until the task is over."""
        self.wait(leaving=_MAX_PENDING - 1)
        future = self._thread.submit(self._attempt, task)
        self._pending.append((future, held.pop_all() if held else ExitStack()))
        self.count += 1

    def _attempt(self, task: Callable[[], None]) -> None:
        if self.error is None:
            try:
                task()
            except BaseException as error:
                self.error = error

    def wait(self, leaving: int = 0) -> None:
        """Wait until at most `leaving` tasks are pending, and raise the error of a failed one."""
        while self._pending and (len(self._pending) > leaving or self._pending[0][0].done()):
            future, held = self._pending[0]
            future.result()
            self._pending.popleft()
            held.close()  # Not on the other thread, since a claim may restore signal handlers.
        if self.error is not None:
            raise self.error

    def wait_for_first(self, count: int) -> None:
        """Wait for the tasks that had been queued when `self.count` had this value."""
        self.wait(leaving=self.count - count)

    def check(self) -> None:
        """Raise the error of a task that has failed, without waiting for any."""
        self.wait(leaving=_MAX_PENDING)

    def close(self, finish: bool) -> None:
        """End the thread. Without `finish`, the tasks that have not begun are dropped."""
        self._thread.shutdown(cancel_futures=not finish)
        while self._pending:
            self._pending.popleft()[1].close()
