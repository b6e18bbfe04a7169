"""Whether a peer has computed what spool has."""

from pathlib import Path

import numpy as np
from protocol import load_file
from worker import BenchmarkError


def tolerance(row: str, name: str) -> float:
    """For the norm of a difference, relative to the tensor's."""
    if row == "tape/chain":  # compounds the differences between each side's tanh a hundred times
        return 1e-3
    if row in ("train/mlp", "train/cnn"):
        # Rounding can tip a ReLU or a max pool, and one such unit can move a gradient by 1%.
        return 1e-3 if name == "losses" else 3e-2
    return 1e-4


def check_agreement(row: str, who: str, expected_file: Path, actual_file: Path) -> float:
    """Returns the largest relative difference, and refuses one past the tolerance."""
    expected, actual = load_file(expected_file), load_file(actual_file)
    shapes = [{(name, x.shape) for name, x in each.items()} for each in (expected, actual)]
    if shapes[0] != shapes[1]:
        raise BenchmarkError(
            f"{row}: {who} and spool have different results: {shapes[0] ^ shapes[1]}"
        )
    worst = 0.0
    for name, x in expected.items():
        difference = float(np.linalg.norm(actual[name] - x) / np.linalg.norm(x))
        if not difference <= tolerance(row, name):  # refuses a NaN too, and all zeros
            raise BenchmarkError(f"{row}: {who} differs from spool in {name}, by {difference:.1e}")
        worst = max(worst, difference)
    return worst
