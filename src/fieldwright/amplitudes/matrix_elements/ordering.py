"""An order of a formula's products in which few numbers wait in registers.

A wave waits from its first use to its last, and an amplitude from its first term until the colour
sum of its helicity. What does not fit in a GPU thread's registers goes through the caches, which
are several times slower than its arithmetic.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

#: The places of two waves that are contracted.
Pair = tuple[int, int]
#: The place of a choice of helicities, and that of a colour flow.
Amplitude = tuple[int, int]
_REALS_IN_AMPLITUDE = 2


class _Registers:
    """What waits after some of the products."""

    def __init__(
        self,
        products: Mapping[Pair, Sequence[Amplitude]],
        inputs: Sequence[set[int]],
        sizes: Sequence[int],
    ) -> None:
        self._products, self._inputs, self._sizes = products, inputs, sizes
        self._known: set[int] = set()
        self._begun: set[Amplitude] = set()
        #: The uses that are left of each wave, and the terms that are left of each helicity.
        self._uses = Counter(wave for needed in (*products, *inputs) for wave in needed)
        self._terms = Counter(h for amplitudes in products.values() for h, _ in amplitudes)

    def _needs(self, pair: Pair) -> tuple[list[int], Counter[int]]:
        """The waves that a product must first compute, and how often that uses each wave."""
        new, used = [wave for wave in pair if wave not in self._known], Counter(pair)
        for wave in new:  # It grows on the way.
            used.update(self._inputs[wave])
            new += [w for w in self._inputs[wave] if w not in self._known and w not in new]
        return new, used

    def growth(self, pair: Pair) -> int:
        """How many more real numbers would wait after this product."""
        new, used = self._needs(pair)
        done = [wave for wave, count in used.items() if count == self._uses[wave]]
        terms = Counter(h for h, _ in self._products[pair])
        begun = self._begun.union(self._products[pair])
        waiting = sum(terms[h] < self._terms[h] for h, _ in begun)
        waves = sum(self._sizes[w] for w in new) - sum(self._sizes[w] for w in done)
        return waves + _REALS_IN_AMPLITUDE * (waiting - len(self._begun))

    def take(self, pair: Pair) -> None:
        new, used = self._needs(pair)
        self._known.update(new)
        self._uses -= used
        self._terms -= Counter(h for h, _ in self._products[pair])
        self._begun = {a for a in self._begun.union(self._products[pair]) if self._terms[a[0]]}


def thrifty_order(
    products: Mapping[Pair, Sequence[Amplitude]], inputs: Sequence[set[int]], sizes: Sequence[int]
) -> list[Pair]:
    """The products, each followed by the one that leaves fewest numbers waiting.

    Args:
        products: The amplitudes that each product is a term of.
        inputs: For each wave, those that it is made from.
        sizes: For each wave, its real numbers.
    """
    registers, left, order = _Registers(products, inputs, sizes), list(products), []
    while left:
        order.append(pair := min(left, key=registers.growth))
        left.remove(pair)
        registers.take(pair)
    return order
