"""Dealing the GPUs of a node to processes that know nothing of each other."""

import atexit
import errno
import socket
from collections.abc import Sequence

#: A name in Linux's abstract namespace needs no file that all users may write, is the same in
#: every folder, and is free again however its process ends. Nothing listens on it.
_NAME = "\0fieldwright-gpu-{card}-{turn}"


def take_card(cards: Sequence[str], first: int = 0) -> int:
    """Count this process among the users of the card that has fewest, until it ends.

    `cards` names each visible card as all processes would. Of equals, the search starts at `first`.
    """
    order = [(first + k) % len(cards) for k in range(len(cards))]
    turn = 0
    while True:
        for number in order:
            if _take(_NAME.format(card=cards[number], turn=turn)):
                return number
        turn += 1


def _take(name: str) -> bool:
    """Whether the name was free. Where a sandbox allows no such names, all seem so."""
    try:
        mark = socket.socket(socket.AF_UNIX)
    except OSError:
        return True
    try:
        mark.bind(name)
    except OSError as error:
        mark.close()
        return error.errno != errno.EADDRINUSE
    atexit.register(mark.close)
    return True
