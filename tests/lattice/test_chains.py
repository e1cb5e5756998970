"""A Markov chain that continues another does not repeat its random numbers."""

import numpy as np
import pytest

import fieldwright as fw
from fieldwright.lattice import (
    HMC,
    GaugeAction,
    GaugeField,
    HeatBath,
    Level,
    plaquette,
    read_configuration,
    write_configuration,
)

LATTICE = fw.Lattice((4, 4, 4, 4))


def history(U, count):
    bath, found = HeatBath(U, 2.3, overrelaxation=0), []
    for _ in range(count):
        bath.sweep()
        found.append(plaquette(U))
    return found[count // 10 :]


@pytest.mark.parametrize("by", ["memory", "array", "nersc", "ildg"])
def test_a_second_heat_bath_is_not_correlated_with_the_first(tmp_path, by):
    """The fluctuations of the plaquette follow the random numbers, if those are the same."""
    U = GaugeField(LATTICE, "SU(2)").randomise(1)
    first = history(U, 400)
    if by == "array":
        U = GaugeField(LATTICE, "SU(2)").assign(U.to_numpy())
    elif by != "memory":
        write_configuration(U, tmp_path / "links", by)
        U = read_configuration(tmp_path / "links")
    assert abs(np.corrcoef(np.diff(first), np.diff(history(U, 400)))[0, 1]) < 0.2


def test_a_new_hmc_after_a_rejection_makes_a_new_proposal(tmp_path):
    U, proposals = GaugeField(LATTICE, "SU(2)"), []
    for _ in range(4):
        proposals.append(HMC(U, [Level([GaugeAction(20.0)], 1)]).trajectory())
        write_configuration(U, tmp_path / "links", overwrite=True)
        U = read_configuration(tmp_path / "links")
    assert not any(accepted for _, accepted in proposals)
    assert len(set(proposals)) == 4


def test_the_stream_follows_links_that_are_loaded_after_the_set_up():
    U = GaugeField(LATTICE, "SU(2)").randomise(1)
    assert HeatBath(U, 2.3).random.stream == "heat bath"
    bath = HeatBath(U, 2.3)
    U.assign(U.to_numpy())
    assert bath.random.stream != "heat bath"
