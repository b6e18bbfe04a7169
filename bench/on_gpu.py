"""Times the `train` rows on a device, beside PyTorch and JAX: on_gpu.py SPOOL_BENCH DEVICE SECONDS

A side that is missing, fails, disagrees with spool or runs out of time leaves a gap in the table.
"""

import os
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from agreement import check_agreement
from worker import BenchmarkError, Side, Worker

ROWS = ["train/tiny", "train/pinn", "train/mlp", "train/cnn", "train/lstm", "train/gpt"]
ROUNDS, SECONDS_A_TURN = 5, 0.1


def sides(program: str, device: str) -> list[Side]:
    peers = Path(__file__).parent / "peers"
    on_cuda = device.startswith("cuda")
    torch = [sys.executable, str(peers / "torch_side.py"), device if on_cuda else "cpu"]
    jax = {"JAX_PLATFORMS": "cuda" if on_cuda else "cpu", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    own = {"SPOOL_DEVICE": device, "SPOOL_CACHE_DIR": os.environ.get("SPOOL_CACHE_DIR", "")}
    return [
        Side("spool", [program, "--mode", "serve"], own),
        Side("spool compiled", [program, "--mode", "serve", "--compiled"], own),
        Side("PyTorch", [*torch, "eager"]),
        Side("JAX", [sys.executable, str(peers / "jax_side.py")], jax),
        Side("torch.compile", [*torch, "compiled"]),
    ]


def give_up(*_: object) -> None:
    raise BenchmarkError("it ran out of time")


@contextmanager
def attempt(what: str, deadline: float) -> Iterator[None]:
    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, max(deadline - time.monotonic(), 1e-3))
    try:
        yield
    except (BenchmarkError, OSError) as error:
        print(f"{what}: {error}", flush=True)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def load_fastest_way(worker: Worker, row: str, folder: Path) -> None:
    load = f'load {row} "{folder / "inputs"}" '
    count = int(worker.ask(load + "0").split()[0])
    times = []
    for number in range(count):
        if number > 0:
            worker.ask(load + str(number))
        worker.ask(f'results "{folder / "actual"}"')
        check_agreement(row, worker.name, folder / "expected", folder / "actual")
        times.append(worker.time(0.02))
    if min(times) != times[-1]:
        worker.ask(load + str(times.index(min(times))))


def time_row(row: str, every: list[Side], deadline: float) -> dict[str, float]:
    """Each side that gets ready by the deadline is timed, in turns. They start afresh for each row,
    so that a failure costs one figure."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="spool-bench-")))
        ready: list[Worker] = []
        for side in every:
            with attempt(f"{row}, {side.name}", deadline):
                worker = stack.enter_context(Worker(side, len(os.sched_getaffinity(0))))
                if row == ROWS[0]:
                    print(f"{side.name}: {worker.description}", flush=True)
                if side is every[0]:
                    worker.ask(f'load {row} "{folder / "inputs"}"')
                    worker.ask(f'results "{folder / "expected"}"')
                elif side is every[1]:
                    worker.ask(f'load {row} ""')
                    worker.ask(f'results "{folder / "actual"}"')
                    check_agreement(row, side.name, folder / "expected", folder / "actual")
                else:
                    load_fastest_way(worker, row, folder)
                ready.append(worker)
            if not ready:  # without spool there are no inputs
                return {}
        turns = []
        with attempt(f"{row}, the last rounds", time.monotonic() + 60):
            for _ in range(ROUNDS):
                turns.append([worker.time(SECONDS_A_TURN) for worker in ready])
        return {w.name: statistics.median(times) for w, times in zip(ready, zip(*turns))}


def main(program: str, device: str, seconds: float) -> int:
    every = sides(program, device)
    end = time.monotonic() + seconds
    results = {}
    for done, row in enumerate(ROWS):
        share = (end - time.monotonic()) / (len(ROWS) - done)
        results[row] = time_row(row, every, time.monotonic() + share)

    print(f"\nA step in microseconds on {device}, and each time over eager spool's")
    if not device.startswith("cuda"):
        print("The peers ran on the CPU, so these ratios say nothing about a GPU")
    print(f"{'':12}" + "".join(f"{side.name:>18}" for side in every))
    for row, times in results.items():
        cells = {name: f"{t:.0f} {t / times['spool']:5.2f}x" for name, t in times.items()}
        print(f"{row:12}" + "".join(f"{cells.get(side.name, '-'):>18}" for side in every))
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    # A stopped worker cannot see its input end, so every way out has to pass through time_row().
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    sys.exit(main(sys.argv[1], sys.argv[2], float(sys.argv[3])))
