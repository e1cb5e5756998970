"""What `fieldwright tune` has chosen for the run in progress."""

import hashlib
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from fieldwright.backends.registry import current_backend, use
from fieldwright.geometry.schedule import Schedule


@dataclass(frozen=True)
class Choices:
    options: Mapping[str, str] = field(default_factory=dict)
    #: For a kernel's name, pairs of a `variant` and its schedule.
    schedules: Mapping[str, frozenset[tuple[str, Schedule]]] = field(default_factory=dict)
    #: Filled in as the run asks.
    offered: dict[str, Sequence[str]] = field(default_factory=dict, compare=False)


_UNTUNED = Choices()
_active = ContextVar("choices", default=_UNTUNED)


def active() -> Choices:
    return _active.get()


def choice(name: str, options: Sequence[str]) -> str:
    """One of several ways to do the same work: the first, unless tuning found a faster."""
    choices = active()
    choices.offered[name] = options
    return chosen if (chosen := choices.options.get(name, "")) in options else options[0]


@contextmanager
def following(choices: Choices) -> Iterator[None]:
    token = _active.set(choices)
    try:
        backend = current_backend()
        if backend._narrower and choice("vector width", ["full", "half"]) == "half":
            backend = backend._narrower
        with use(backend):
            yield
    finally:
        _active.reset(token)


def variant(signature: Hashable) -> str:
    """Names the kinds and sizes of a kernel's arguments, alike in every process."""
    text = re.sub(r" at 0x[0-9a-f]+", "", repr(signature))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
