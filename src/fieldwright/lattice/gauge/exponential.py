"""The exponential of a traceless anti-Hermitian matrix, exact to rounding at any size.

By the Cayley-Hamilton theorem exp(X) = sum_{k<N} c_k X^k. The Taylor series is summed on the few
numbers c_k and not on matrices. A large X is halved first, and the result squared.
"""

import math
from typing import Any

import fieldwright as fw

#: With |X| <= 1 the first term left out is below 1 / 19! = 8e-18.
_TAYLOR_ORDER = 18


def exponential(X: fw.Matrix) -> Any:
    """exp(X), by scaling and squaring."""
    norm2 = fw.norm2(X)
    scale = fw.while_loop(lambda s: s * s * norm2 > 1, lambda s: s / 2, 1.0)

    def square(state: Any) -> Any:
        fraction, power = state  # power = exp(fraction X)
        return 2 * fraction, power @ power

    start = fw.maximum(scale, 2.0**-100), _small_exponential(scale * X)
    _, result = fw.while_loop(lambda state: state[0] < 1, square, start)
    return result


def _small_exponential(X: fw.Matrix) -> Any:
    n = X.shape[0]
    powers = [fw.Matrix.identity(n), X]
    for k in range(2, n + 1):
        powers.append((powers[-1] @ X).assume("antihermitian" if k % 2 else "hermitian"))
    traces = [power.trace() for power in powers]

    # Newton's identities give the characteristic equation X^n = sum_{k=1..n} a_k X^(n-k).
    a: list[Any] = [0.0]
    for k in range(1, n + 1):
        a.append((traces[k] - sum(a[i] * traces[k - i] for i in range(1, k))) * (1 / k))

    c: list[Any] = [0.0] * n
    for order in range(_TAYLOR_ORDER, -1, -1):  # Horner's rule: c <- X c + 1 / order!
        shifted = [1 / math.factorial(order), *c[:-1]]
        c = [shifted[k] + a[n - k] * c[-1] for k in range(n)]
    return sum(c[k] * powers[k] for k in reversed(range(n)))
