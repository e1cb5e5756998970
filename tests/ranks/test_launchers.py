"""Each process finds its place in the job, under any launcher."""

import os
import sys
from unittest.mock import Mock

import pytest
from test_ranks import job

import fieldwright as fw
from fieldwright.comm import launchers, ranks
from fieldwright.comm.this_process import ThisProcess

SLURM = "SLURM_STEP_NUM_TASKS"
VARIABLES = (
    *launchers._JOB_SIZES,
    *launchers._RANKS,
    *launchers._NODE_SIZES,
    *launchers._STEP_SIZES,
)


@pytest.fixture
def size_under(monkeypatch):
    """The size of the world, given the launcher's variables and what MPI would say."""

    def size(variables, seen_by_mpi):
        kept = {name: value for name, value in os.environ.items() if name not in VARIABLES}
        monkeypatch.setattr(os, "environ", kept | dict(x.split("=") for x in variables.split()))
        mpi = Mock(**{"COMM_WORLD.size": seen_by_mpi, "get_vendor.return_value": ["MPICH"]})
        monkeypatch.setitem(sys.modules, "mpi4py", Mock(MPI=mpi) if seen_by_mpi else None)
        monkeypatch.setattr(
            "fieldwright.comm.job.Job", lambda mpi: Mock(comm=mpi.COMM_WORLD, is_forked=False)
        )
        return ranks.World(ThisProcess()).size

    return size


@pytest.mark.parametrize(
    "variables",
    [
        "OMPI_COMM_WORLD_SIZE=4 PMIX_RANK=0",
        "MV2_COMM_WORLD_SIZE=4 PMI_ID=0",
        "PMI_ID=0 MPI_LOCALNRANKS=1",
        "PMIX_RANK=0",
        "PALS_RANKID=0 PALS_LOCAL_SIZE=1",
        "ALPS_APP_PE=0",
        "FLUX_JOB_SIZE=4",
        f"{SLURM}=4",
        f"{SLURM}=4 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0",
        f"{SLURM}=64 PMI_SIZE=4",
        f"{SLURM}=1 PMIX_RANK=0 PMIX_NAMESPACE=prterun-node-1@1",
        f"{SLURM}=1 PMI_SIZE=1 PMI_ID=0",
        f"{SLURM}=4 PMI_SIZE=1",
        "OMPI_COMM_WORLD_SIZE=1 PMI_SIZE=4",
    ],
)
def test_the_first_rank_learns_of_the_others(size_under, variables):
    assert size_under(variables, 4) == 4


@pytest.mark.parametrize("seen_by_mpi", [1, None])
@pytest.mark.parametrize(
    "variables",
    ["PMI_SIZE=2", "PMI_ID=0 MPI_LOCALNRANKS=2", "PMIX_RANK=1", "PALS_RANKID=3", f"{SLURM}=2"],
)
def test_one_of_several_is_never_alone(size_under, variables, seen_by_mpi):
    with pytest.raises(
        fw.FieldwrightError, match="mpi4py sees 1" if seen_by_mpi else "`mpi` extra"
    ):
        size_under(variables, seen_by_mpi)
    assert size_under(f"{variables} FIELDWRIGHT_MPI=0", seen_by_mpi) == 1


@pytest.mark.parametrize("seen_by_mpi", [1, None])
@pytest.mark.parametrize(
    "variables", ["", f"{SLURM}=1", f"{SLURM}=8 PMI_SIZE=1", "PMIX_RANK=0", "PALS_RANKID=0"]
)
def test_a_single_process_needs_no_mpi(size_under, variables, seen_by_mpi):
    assert size_under(variables, seen_by_mpi) == 1


def test_a_switch_is_0_or_1(size_under):
    with pytest.raises(fw.FieldwrightError, match="FIELDWRIGHT_MPI is 0 or 1, not 'yes'"):
        size_under("FIELDWRIGHT_MPI=yes", 4)


@pytest.mark.parametrize("options", [["-pmi-port"], []])
def test_ranks_under_mpiexec_within_a_step_of_slurm(options):
    script = "import fieldwright as fw; fw.world.first(lambda: print(fw.world.size))"
    done = job(2, *options, sys.executable, "-c", script, env={SLURM: "16"})
    assert done.stdout == "2\n", done.stderr


CHILDREN = """
import multiprocessing, subprocess, sys
import fieldwright as fw

def gather():
    return fw.world.gather(0)

if fw.world.rank == 1:
    line = [sys.executable, "-c", "import fieldwright as fw; print(fw.world.size)"]
    subprocess.run(line, timeout=120)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            pool.apply_async(gather).get(120)
        except fw.FieldwrightError as error:
            print(error)
assert gather() == [0, 0]
"""


def test_the_children_of_a_rank_are_not_that_rank():
    done = job(2, sys.executable, "-c", CHILDREN)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("1\na process that is forked from an MPI rank")
