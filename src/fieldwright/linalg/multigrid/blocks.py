"""The blocks of each level: those that the user gives, or else the best that fit."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import fieldwright as fw
from fieldwright.files import shape_text
from fieldwright.linalg.multigrid.coarse import has_parities

#: The extent that suits a block of the finest lattice, and one of the next.
_IDEAL_EXTENTS = 4, 2
#: A coarse lattice of this many sites is worth a level of its own.
_COARSEN_FROM = 256


def _best_blocking(lattice: fw.Lattice, ideal: int) -> fw.Blocking | None:
    """Blocks need as many even sites as odd ones, and a coarse lattice is best with both too."""

    def drawback(block: tuple[int, ...]) -> float:
        misfits = [math.log(extent / ideal) for extent in block]
        without_parities = 0.0 if has_parities(fw.Blocking(lattice, block).coarse) else 0.8
        return round(abs(sum(misfits)) + sum(m**2 for m in misfits) + without_parities, 9)

    nearest = (
        sorted(extents, key=lambda extent: abs(math.log(extent / ideal)))[:3]
        for extents in fw.Blocking.possible_extents(lattice)
    )
    even = [block for block in itertools.product(*nearest) if math.prod(block) % 2 == 0]
    return fw.Blocking(lattice, min(even, key=drawback)) if even else None


def default_blockings(lattice: fw.Lattice) -> list[fw.Blocking]:
    """One blocking for two levels, or two for three. There is none if the lattice allows none."""
    blockings: list[fw.Blocking] = []
    for ideal in _IDEAL_EXTENTS:
        is_too_small = blockings and lattice.volume < _COARSEN_FROM
        if is_too_small or not has_parities(lattice):
            break
        if (blocking := _best_blocking(lattice, ideal)) is None:
            break
        blockings.append(blocking)
        lattice = blocking.coarse
    return blockings


def blockings_of(lattice: fw.Lattice, blocks: Sequence[Sequence[int]] | None) -> list[fw.Blocking]:
    """The blockings for the given `blocks`, or the default ones. An error says what would work."""
    defaults = default_blockings(lattice)
    if not defaults:
        units = [2 * parts for parts in lattice.ranks]
        shape = [-(-n // unit) * unit for n, unit in zip(lattice.shape, units, strict=True)]
        split = f" on {shape_text(lattice.ranks)} ranks" if max(lattice.ranks) > 1 else ""
        raise fw.FieldwrightError(
            f"multigrid cannot cut {shape_text(lattice.shape)}{split} into blocks of even and odd "
            f"sites; {shape_text(shape)} would work, and so do the solvers CG and BiCGStab"
        )
    if blocks is None:
        return defaults
    advice = f"blocks = {[list(blocking.block) for blocking in defaults]} would work"
    blockings = []
    for block in blocks:
        if not has_parities(lattice):
            raise fw.FieldwrightError(
                f"the coarse lattice {shape_text(lattice.shape)} has no even and odd sites, so it "
                f"cannot be blocked again; {advice}"
            )
        blockings.append(fw.Blocking(lattice, block))
        if blockings[-1].size % 2:
            raise fw.FieldwrightError(
                f"a block needs an even extent, unlike {shape_text(block)}; {advice}"
            )
        lattice = blockings[-1].coarse
    return blockings
