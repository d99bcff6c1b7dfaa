"""`oparg.tuning` and `oparg.load_tuning`."""

import json
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import oparg
from oparg import ops


def test_a_call_is_tuned_once_and_its_winner_is_kept(tmp_path: Path) -> None:
    # No other test has dims of this class, so its winner changes none of theirs.
    x, path = torch.randn(3, 2, 2, 2, 1000), tmp_path / "winners.json"
    with oparg.tuning(path) as tables:
        total = ops.sum(x, dim=4)
    assert_close(total, x.sum(dim=4), atol=1e-4, rtol=1e-5)
    [table] = tables
    assert "`lanes` of sum(input: f32[4,2,2,2,1024]" in table
    [entry] = json.loads(path.read_text())["winners"]
    assert any(entry["winner"] in line and line.endswith("winner") for line in table.splitlines())

    with oparg.tuning(path) as tables:
        ops.sum(x, dim=4, out=total)
    assert tables == []
    oparg.load_tuning(path)


def test_tuning_ends_with_its_block_and_does_not_nest() -> None:
    with pytest.raises(ValueError, match="tuning already"), oparg.tuning(), oparg.tuning():
        pass
    with oparg.tuning() as tables:
        pass
    assert tables == []


def test_a_damaged_file_is_refused_and_left_alone(tmp_path: Path) -> None:
    path = tmp_path / "winners.json"
    path.write_text('{"format": "oparg-tuning", "ver')
    with pytest.raises(ValueError, match=r"winners\.json: the tuning file is damaged"), oparg.tuning(path):
        pass
    with pytest.raises(ValueError, match="damaged"):
        oparg.load_tuning(path)
    assert path.read_text() == '{"format": "oparg-tuning", "ver'
