"""Lattice gauge theory for SU(N) and Sp(2N). docs/lattice.md gives the conventions."""

from fieldwright.lattice.actions import GaugeAction
from fieldwright.lattice.flow import FlowPoint, flow_scales, wilson_flow
from fieldwright.lattice.gauge_field import GaugeField
from fieldwright.lattice.groups import Group
from fieldwright.lattice.heatbath import HeatBath
from fieldwright.lattice.hmc import HMC, Trajectory
from fieldwright.lattice.integrators import Level
from fieldwright.lattice.nersc import read_nersc, write_nersc
from fieldwright.lattice.observables import (
    energy_and_charge,
    link_trace,
    measure,
    plaquette,
    polyakov_loop,
    rectangle,
)
from fieldwright.lattice.paths import path

__all__ = [
    "HMC",
    "FlowPoint",
    "GaugeAction",
    "GaugeField",
    "Group",
    "HeatBath",
    "Level",
    "Trajectory",
    "energy_and_charge",
    "flow_scales",
    "link_trace",
    "measure",
    "path",
    "plaquette",
    "polyakov_loop",
    "read_nersc",
    "rectangle",
    "wilson_flow",
    "write_nersc",
]
