"""How the numbers of a field's elements are interleaved in memory."""

from __future__ import annotations

import re
from dataclasses import dataclass

from fieldwright.errors import FieldwrightError
from fieldwright.ir.functions import widen
from fieldwright.ir.values import Scalar

#: Fields are padded to a multiple of this many sites, so a last vector never leaves its field.
PADDING = 64
MAX_BLOCK = 2**15


@dataclass(frozen=True)
class Layout:
    """Memory is [block of sites][index][pack][site in the block][number in the pack].

    AoS has blocks of one site, and SoA has one block for all sites (`block` is None).
    """

    block: int | None
    pack: int = 1

    @staticmethod
    def named(name: str, native: Layout) -> Layout:
        """ "aos", "soa", "aosoa" for the back end's own block, or "aosoa16" for a given one."""
        if name in ("aos", "soa", "aosoa"):
            return Layout({"aos": 1, "soa": None, "aosoa": native.block}[name], native.pack)
        match = re.fullmatch(r"aosoa(\d{1,5})", name)
        if not match or int(match[1]).bit_count() != 1 or int(match[1]) > MAX_BLOCK:
            raise FieldwrightError(
                f"unknown layout {name!r}; choose aos, soa, aosoa, or aosoa with a power of two "
                f"up to {MAX_BLOCK}, such as aosoa16"
            )
        return Layout(int(match[1]), native.pack)

    def padded(self, sites: int) -> int:
        multiple = max(PADDING, self.block or 1)
        return -(-sites // multiple) * multiple

    def keeps_together(self, lanes: int) -> bool:
        """Whether one number of `lanes` consecutive sites is a vector in memory."""
        return self.pack == 1 and (self.block or PADDING) % lanes == 0

    def address(
        self, site: Scalar, index: Scalar, size: int, indices: int, padded: Scalar
    ) -> tuple[Scalar, Scalar]:
        """The offset of an element of `size` numbers, and the stride between its packs."""
        if self.block is None:
            return widen(site) * self.pack + widen(index * size) * padded, padded * self.pack
        block, within = divmod(site, self.block)
        inside = index * (size * self.block) + within * self.pack
        return widen(block) * (indices * size * self.block) + inside, self.block * self.pack
