import numpy as np
import pytest

from fieldwright.runs import estimate


@pytest.mark.parametrize("memory", [0.0, 0.8, 0.95])
def test_the_error_of_an_autoregressive_chain(memory):
    chain = np.random.default_rng(0).normal(size=100_000)
    for k in range(1, len(chain)):
        chain[k] += memory * chain[k - 1]
    found = estimate(chain)
    assert found.tau_int == pytest.approx((1 + memory) / (1 - memory) / 2, rel=0.15)
    assert found.error == pytest.approx(len(chain) ** -0.5 / (1 - memory), rel=0.08)
