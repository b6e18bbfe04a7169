"""What the sides in Python share: the commands that worker.h describes, and its files."""

import json
import shlex
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np

Arrays = dict[str, Any]

CHECKED_STEPS = 4
DTYPES = {"F32": np.float32, "F64": np.float64, "I64": np.int64}


# A machine with a GPU often has no network, and nothing but PyTorch, JAX and their NumPy.
def load_file(path: str | Path) -> Arrays:
    """A safetensors file that the benchmark wrote."""
    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(data[start + begin : start + end], DTYPES[entry["dtype"]])
        .reshape(entry["shape"])
        .copy()
        for name, entry in header.items()
        for begin, end in [entry["data_offsets"]]
    }


def save_file(arrays: Arrays, path: str) -> None:
    """As safetensors, in float32."""
    header, body = {}, bytearray()
    for name, x in arrays.items():
        begin = len(body)
        body += np.asarray(x, np.float32).tobytes()
        header[name] = {"dtype": "F32", "shape": x.shape, "data_offsets": [begin, len(body)]}
    text = json.dumps(header).encode()
    Path(path).write_bytes(len(text).to_bytes(8, "little") + text + body)


class Workload(Protocol):
    def run(self) -> None:
        """One iteration, waited for."""

    def results(self) -> Arrays:
        """Runs from the start, and returns what is held against spool's results."""


def time_for(run: Callable[[], None], seconds: float, least: int) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or len(times) < least:
        run()
        times.append(1e6 * (time.perf_counter() - start))
    return times


def serve(
    description: str,
    ways_of: Callable[[str], list[str]],
    load: Callable[[str, Arrays, str], Workload],
) -> None:
    """`load` takes a row, its inputs, and one of the ways in which it can be written."""
    print(description, flush=True)
    workload: Workload
    for line in sys.stdin:
        answer: object = ""
        match shlex.split(line):
            case ["load", row, path, number]:
                ways = ways_of(row)
                workload = load(row, load_file(path), ways[int(number)])
                answer = f"{len(ways)} {ways[int(number)]}"
            case ["results", path]:
                save_file(workload.results(), path)
            case ["time", seconds]:
                time_for(workload.run, float(seconds) / 4, 1)
                answer = statistics.median(time_for(workload.run, float(seconds), 3))
            case _:
                sys.exit(f"there is no command {line!r}")
        print(answer, flush=True)
