"""Lattice gauge theory for SU(N) and Sp(2N). docs/lattice.md gives the conventions."""

from fieldwright.lattice.actions import Action, GaugeAction
from fieldwright.lattice.fermions.dirac import Dirac
from fieldwright.lattice.fermions.domain_wall import DomainWall
from fieldwright.lattice.fermions.even_odd import EvenOdd
from fieldwright.lattice.fermions.gamma import GAMMA, GAMMA5
from fieldwright.lattice.fermions.mesons import Correlators, meson_correlators, propagator
from fieldwright.lattice.fermions.representations import Representation
from fieldwright.lattice.fermions.sources import point_source, random_source, wall_source
from fieldwright.lattice.fermions.staggered import HISQ, Staggered
from fieldwright.lattice.fermions.wilson import Wilson
from fieldwright.lattice.flow import FlowPoint, flow_scales, wilson_flow
from fieldwright.lattice.formats import read_configuration, write_configuration
from fieldwright.lattice.formats.nersc import write_nersc
from fieldwright.lattice.gauge_field import GaugeField
from fieldwright.lattice.groups import Group
from fieldwright.lattice.heatbath import HeatBath
from fieldwright.lattice.hmc import HMC, Trajectory
from fieldwright.lattice.integrators import Level
from fieldwright.lattice.observables import (
    energy_and_charge,
    link_trace,
    measure,
    plaquette,
    polyakov_loop,
    rectangle,
)
from fieldwright.lattice.paths import path
from fieldwright.lattice.pseudofermions.actions import fermion_actions
from fieldwright.lattice.pseudofermions.rational import Rational, rational_approximation
from fieldwright.lattice.solvers.bicgstab import BiCGStab
from fieldwright.lattice.solvers.cg import CG
from fieldwright.lattice.solvers.mixed import MixedPrecision
from fieldwright.lattice.solvers.multishift import MultiShiftCG
from fieldwright.lattice.solvers.operators import Operator
from fieldwright.lattice.solvers.slices import BySlices
from fieldwright.lattice.solvers.solver import ConvergenceError, Solution, Solver
from fieldwright.lattice.solvers.vectors import axpy, inner, norm
from fieldwright.lattice.stout import StoutLinks

__all__ = [
    "CG",
    "GAMMA",
    "GAMMA5",
    "HISQ",
    "HMC",
    "Action",
    "BiCGStab",
    "BySlices",
    "ConvergenceError",
    "Correlators",
    "Dirac",
    "DomainWall",
    "EvenOdd",
    "FlowPoint",
    "GaugeAction",
    "GaugeField",
    "Group",
    "HeatBath",
    "Level",
    "MixedPrecision",
    "MultiShiftCG",
    "Operator",
    "Rational",
    "Representation",
    "Solution",
    "Solver",
    "Staggered",
    "StoutLinks",
    "Trajectory",
    "Wilson",
    "axpy",
    "energy_and_charge",
    "fermion_actions",
    "flow_scales",
    "inner",
    "link_trace",
    "measure",
    "meson_correlators",
    "norm",
    "path",
    "plaquette",
    "point_source",
    "polyakov_loop",
    "propagator",
    "random_source",
    "rational_approximation",
    "read_configuration",
    "rectangle",
    "wall_source",
    "wilson_flow",
    "write_configuration",
    "write_nersc",
]
