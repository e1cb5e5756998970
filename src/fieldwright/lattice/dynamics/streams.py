"""The random stream of a Markov chain, which must not be the one that made its first links.

With the same seed, every job of a chain of jobs would apply the same updates. The links then
settle into a cycle of that one map, and no longer sample the action.
"""

import hashlib

import numpy as np

import fieldwright as fw
from fieldwright.lattice.gauge.field import GaugeField

#: Links are told apart only this finely, so that no precision or back end changes the stream.
_RESOLUTION = 2.0**-6


def chain_stream(U: GaugeField, algorithm: str) -> str:
    """The name of the stream for a chain that starts from `U`.

    After a hot or a cold start it is `algorithm`. Otherwise it depends on the links at the origin,
    and on the stream that last updated them, as a rejected trajectory leaves them unchanged.
    """
    if U._last_stream is None:
        return algorithm
    links = fw.world.first(lambda: U.read_sites(0, 1))
    levels = np.rint(np.stack([links.real, links.imag]) / _RESOLUTION).astype("<i4")
    digest = hashlib.sha256(levels.tobytes() + U._last_stream.encode()).hexdigest()
    return f"{algorithm} {digest[:16]}"
