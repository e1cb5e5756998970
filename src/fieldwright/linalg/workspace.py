"""Setting up the vectors and recordings of a solve, and keeping them for the next one."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

import fieldwright as fw
from fieldwright.linalg.operators import Operator

#: A work space is kept if a solution has at most this many bytes on a rank, or this many for each
#: point that the device works on at once. A larger solve takes far longer than its set-up.
_KEPT_BYTES, _KEPT_BYTES_PER_POINT = 2**24, 2**10

_postponed: ContextVar[list[Callable[[], Any]] | None] = ContextVar("postponed", default=None)
_solve: ContextVar[object | None] = ContextVar("solve", default=None)
Workspace = TypeVar("Workspace")


def recorded(function: Callable[..., Any], *arguments: Any) -> fw.Recording:
    """The kernels that `function(*arguments)` launches, which are not run now.

    They start to compile at once, so even a recording that is dropped shortens a cold start.
    """
    with fw.unrecorded(), fw.record() as recording:
        function(*arguments)
    return recording


def before_first_use(fill: Callable[[], Any]) -> None:
    """Run a step that fills a constant field: now, or at the end of `setting_up`."""
    postponed = _postponed.get()
    if postponed is None:
        with fw.unrecorded():
            fill()
    elif fill not in postponed:
        postponed.append(fill)


@contextmanager
def setting_up(A: Operator) -> Iterator[None]:
    """A block that only allocates and records, so that all its kernels compile side by side.

    A launch would wait for its compiler, so those of `before_first_use` are put off to the end.
    Nothing is put off for a user's operator, which may want to compute while it is recorded.
    """
    if A._recording_key() is None or _postponed.get() is not None:
        yield
        return
    postponed: list[Callable[[], Any]] = []
    token = _postponed.set(postponed)
    try:
        yield
    finally:
        _postponed.reset(token)
    for fill in postponed:
        before_first_use(fill)


@contextmanager
def one_solve() -> Iterator[None]:
    """A block of rounds and inner solves, between which no operator changes."""
    token = _solve.set(current_solve())
    try:
        yield
    finally:
        _solve.reset(token)


def current_solve() -> object:
    """An object that is the same throughout the outermost `one_solve`, and new outside any."""
    return _solve.get() or object()


class WorkspaceCache(Generic[Workspace]):
    """The work space of the last solve, which the next takes over if it is of the same kind."""

    def __init__(self) -> None:
        #: At most one entry. Taking it out of a dictionary is atomic, so no two threads share it.
        self._last: dict[str, tuple[Hashable, Workspace]] = {}

    def __reduce__(self) -> Any:
        """A copy of a solver starts with nothing."""
        return WorkspaceCache, ()

    @contextmanager
    def borrow(
        self,
        A: Operator,
        batch: Mapping[str, int],
        make: Callable[[], Workspace],
        details: Hashable = (),
    ) -> Iterator[Workspace]:
        """Lend the work space for this operator, batch and any further `details`.

        If there is none, `make` builds it. After an error it is dropped, as it may hold anything.
        """
        operator_key = A._recording_key()
        key = operator_key, tuple(batch.items()), details
        last_key, workspace = self._last.pop("last", (None, None))
        keep = last_key == key
        if workspace is None or not keep:
            del workspace  # Free its memory before more is taken.
            with setting_up(A):
                workspace = make()
            keep = operator_key is not None and _is_small(A, batch)
        yield workspace
        if keep:
            self._last["last"] = key, workspace


def memory_of_a_rank(A: Operator) -> int:
    """The least bytes that a rank has, among those that share A, so that all decide alike."""
    is_split = max(A.domain.ranks) > 1
    return min(fw.world.gather(A.backend.memory)) if is_split else A.backend.memory


def _is_small(A: Operator, batch: Mapping[str, int]) -> bool:
    """Whether the work space is worth its memory. All ranks come to the same answer."""
    ranks, concurrency = math.prod(A.domain.ranks), A.backend.concurrency
    if ranks > 1:
        concurrency = min(fw.world.gather(concurrency))
    size = 8 * A.element.size * A.domain.volume * math.prod(batch.values()) // ranks
    return size <= max(_KEPT_BYTES, _KEPT_BYTES_PER_POINT * concurrency)
