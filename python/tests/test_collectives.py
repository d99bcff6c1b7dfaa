"""Collectives between processes, which run `ranks.py`."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from test_load import load

from oparg import Communicator, ops

RANKS = [sys.executable, str(Path(__file__).with_name("ranks.py"))]


@pytest.mark.skipif("OPARG_MPIEXEC" not in os.environ, reason="OPARG_MPIEXEC is not set")
def test_three_ranks_under_mpi() -> None:
    launcher = Path(__file__).parents[2] / "scripts" / "on-ranks"
    command = [launcher, "3", *RANKS, "mpi", str(load("test_ops").__file__)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert (done.returncode, done.stdout.count("a rank is done")) == (0, 3), done.stdout + done.stderr


def test_two_ranks_of_a_gloo_group(tmp_path: Path) -> None:
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OPARG_COLLECTIVE_TIMEOUT": "200"}
    commands = [[*RANKS, "gloo", str(tmp_path / "store"), rank, "2"] for rank in "01"]
    ranks = [subprocess.Popen(own, env=environment, stdout=subprocess.PIPE, text=True) for own in commands]
    try:
        assert ["a rank is done" in rank.communicate(timeout=600)[0] for rank in ranks] == [True, True]
        assert [rank.returncode for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()


def test_what_is_no_communicator_is_refused() -> None:
    with pytest.raises(ValueError, match=r"all_reduce.*`communicator`.*must be a communicator"):
        ops.all_reduce(np.ones(2), 0)
    with pytest.raises(ValueError, match="an id is for real GPUs"):
        Communicator.new_id("cpu")
    with pytest.raises(ValueError, match="`timeout` must be positive, but is -1"):
        Communicator.from_mpi(timeout=-1)
    with pytest.raises(RuntimeError, match="init_process_group"):
        Communicator.from_torch()
