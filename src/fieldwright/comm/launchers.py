"""Telling from the environment whether a launcher has started this process as an MPI rank."""

import os
from typing import Any

from fieldwright.errors import FieldwrightError

#: The number of ranks, from Open MPI, MVAPICH, and whatever speaks PMI: the launchers of MPICH and
#: Intel MPI, Flux, and some of Slurm's plug-ins.
_JOB_SIZES = ("OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "MVP_COMM_WORLD_SIZE", "PMI_SIZE")
#: Some launchers do not tell that. `mpiexec -pmi-port`, PMIx, and Cray's PALS and ALPS give the
#: number of this rank, and perhaps how many are on its node.
_RANKS = ("PMI_ID", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE")
_NODE_SIZES = ("MPI_LOCALNRANKS", "PALS_LOCAL_SIZE")
#: The tasks of a batch system's step. Another launcher that starts within it inherits them.
_STEP_SIZES = ("SLURM_STEP_NUM_TASKS", "FLUX_JOB_SIZE")
#: A rank sets this, so that the programs which it starts do not take themselves for that rank.
_TAKEN = "FIELDWRIGHT_RANK_TAKEN"


def switch(variable: str) -> bool | None:
    """The value of a variable that is 0 or 1, or None if it is not set."""
    value = os.environ.get(variable, "")
    if value not in ("", "0", "1"):
        raise FieldwrightError(f"{variable} is 0 or 1, not {value!r}")
    return value == "1" if value else None


def _numbers(variables: tuple[str, ...]) -> list[int]:
    values = (os.environ.get(variable, "") for variable in variables)
    return [int(value) for value in values if value.isdecimal()]


def _launched() -> tuple[int, bool]:
    """How many processes were surely started, and whether only MPI can tell if there are more."""
    sizes, ranks, steps = _numbers(_JOB_SIZES), _numbers(_RANKS), _numbers(_STEP_SIZES)
    at_least = max([1, *_numbers(_NODE_SIZES), *(rank + 1 for rank in ranks)])
    if sizes:  # Of nested launchers, nothing says which is the inner one.
        return max(sizes), max([at_least, *steps]) > 1 or "PMI_ID" in os.environ
    if not ranks or os.environ.get("PMIX_NAMESPACE", "").startswith("slurm."):
        return max([at_least, *steps]), "PMI_ID" in os.environ
    return at_least, True


def _place() -> str:
    """What a rank shares with its children, but not with the ranks of a launcher that it starts."""
    values = (os.environ.get(name, "") for name in ("PMI_RANK", *_RANKS, *_JOB_SIZES))
    return ",".join([os.uname().nodename, str(os.getpgrp()), *values])


def load_mpi() -> Any:
    """The module `mpi4py.MPI` if this process is a rank of a job, and else None."""
    wanted = switch("FIELDWRIGHT_MPI")
    if wanted is False or os.environ.get(_TAKEN) == _place():
        return None
    at_least, may_be_more = _launched()
    is_needed = wanted or at_least > 1
    if not is_needed and not may_be_more:
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        if not is_needed:  # If there are other ranks, they know of this one and will refuse.
            return None
        raise FieldwrightError(
            f"several ranks need the package's `mpi` extra and an MPI library: {error}"
        ) from error
    if MPI.COMM_WORLD.size == 1 and at_least > 1:
        raise FieldwrightError(
            f"at least {at_least} processes were started, but mpi4py sees 1; use the launcher of "
            f"{MPI.get_vendor()[0]}, or FIELDWRIGHT_MPI=0 for independent runs"
        )
    os.environ[_TAKEN] = _place()
    return MPI if wanted or MPI.COMM_WORLD.size > 1 else None
