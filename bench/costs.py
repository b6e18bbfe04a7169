"""Times the `cost` rows beside PyTorch and pandas, and two trainings at once.

costs.py SPOOL_BENCH [REGEX]. README.md in this folder has the method.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from op_rows import op_rows
from protocol import time_for
from torch import Tensor
from torch.nn.functional import conv2d, leaky_relu
from worker import UNWANTED, Side, Worker

Call = Callable[[], object]


def with_gradient(shape: tuple[int, ...], op: Callable[[Tensor], Tensor]) -> Call:
    x = torch.randn(shape, requires_grad=True)
    seed = torch.randn_like(op(x))
    return lambda: torch.autograd.grad(op(x), [x], seed)


def descent(steps: int) -> None:
    q = torch.ones(4, requires_grad=True)
    for _ in range(steps):
        q = q - 0.01 * torch.autograd.grad(q.cos().sum(), [q], create_graph=True)[0]


def hooks(steps: int) -> None:
    x = torch.ones(4, requires_grad=True)
    for _ in range(steps):
        with x.register_hook(lambda _: None):
            x.sum().backward()


def modules(count: int) -> None:
    # PyTorch's load_state_dict searches all the keys for each child, so this side leaves it out.
    torch.nn.ModuleList(torch.nn.Linear(1, 1) for _ in range(count)).state_dict()


def torch_rows() -> dict[str, Call]:
    x, tiny, weights = torch.rand(400_000), torch.randn(10_000, 3, 3), torch.rand(100_000)
    values, ids = torch.randn(55_000), torch.randint(5000, (55_000,))
    images, taps = torch.randn(32, 32, 14, 14), torch.randn(32, 32, 3, 3)

    def pooled(how: str) -> Tensor:
        return torch.zeros(5000).scatter_reduce_(0, ids, values, how, include_self=False)

    return {
        "randn": lambda: torch.randn_like(x),
        "bernoulli": lambda: torch.bernoulli(x),
        "cube": lambda: x**3,
        "power": lambda: x**1.7,
        "leaky_relu": lambda: leaky_relu(x),
        "cube_gradient": with_gradient((400_000,), lambda x: x**3),
        "leaky_relu_gradient": with_gradient((400_000,), leaky_relu),
        "tiny_products": lambda: tiny @ tiny,
        "tiny_gradient": with_gradient((10_000, 3, 3), lambda x: x @ x),
        "zero_weight": lambda: conv2d(images, taps),
        "segment_sum": lambda: torch.zeros(5000).index_add_(0, ids, values),
        "segment_mean": partial(pooled, "mean"),
        "segment_max": partial(pooled, "amax"),
        "multinomial": lambda: torch.multinomial(weights, 64),
        "multinomial_again": lambda: torch.multinomial(weights, 64, replacement=True),
        **{f"descent_{n}": partial(descent, n) for n in (2000, 8000)},
        **{f"hooks_{n}": partial(hooks, n) for n in (2000, 20_000)},
        **{f"modules_{n}": partial(modules, n) for n in (1000, 10_000)},
        **{f"op/{name}": call for name, call in op_rows().items()},
    }


def race(name: str, worker: Worker, peer: Call, rounds: int) -> None:
    def run() -> None:
        peer()

    run()
    pairs = [(worker.time(0.05), statistics.median(time_for(run, 0.05, 1))) for _ in range(rounds)]
    own, other = (statistics.median(side) / 1e3 for side in zip(*pairs, strict=True))
    ratio = statistics.median(theirs / ours for ours, theirs in pairs)
    print(f"| `{name}` | {own:.3f} | {other:.3f} | {ratio:.2f} |", flush=True)


def tables() -> dict[str, Callable[[], pd.DataFrame]]:
    random, rows = np.random.default_rng(1), 1_000_000

    def pixels() -> pd.DataFrame:
        shades = random.integers(256, size=(60_000, 785)) * (random.random((60_000, 785)) < 0.4)
        return pd.DataFrame(shades).add_prefix("pixel")

    def mixed() -> pd.DataFrame:
        days = pd.date_range("2020-01-01", periods=1500).strftime("%Y-%m-%d")
        columns = {
            "id": np.arange(rows),
            "age": random.integers(18, 90, rows),
            "price": random.uniform(0, 5000, rows).round(2),
            "score": random.normal(size=rows).round(6),
            "town": random.choice(["Oslo", "Rome", "Lima, Peru", "Kyoto", "New York"], rows),
            "day": random.choice(days, rows),
            "paid": random.random(rows) < 0.5,
        }
        return pd.DataFrame(columns)

    def named() -> pd.DataFrame:
        return mixed().assign(id=[f"user-{i}" for i in random.permutation(rows)])

    return {"csv_integers": pixels, "csv_mixed": mixed, "csv_names": named}


def race_on_table(name: str, table: pd.DataFrame, program: list[str]) -> None:
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table.to_csv(file.name, index=False)
        with Worker(Side("spool", program, {"BENCH_CSV": file.name}), 1) as worker:
            idle = worker.mebibytes("VmHWM")
            worker.ask('load cost/csv ""')
            worker.ask("run 1")
            peak = worker.mebibytes("VmHWM") - idle
            race(name, worker, lambda: pd.read_csv(file.name), 3)
        size, numbers = os.path.getsize(file.name) / 2**20, table.size * 4 / 2**20
        print(f"  MiB: {peak:.0f} at the peak, {size:.0f} of file, {numbers:.0f} of numbers")


def cpu_time_of_a_step(program: list[str], row: str, processes: int) -> float:
    """In milliseconds, with nothing set in the environment."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(UNWANTED)}
    start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True)
    steps = {"train/mlp": 2000, "train/cnn": 500, "train/lstm": 300, "train/gpt": 40}[row]
    children = [start(program, env=environment) for _ in range(processes)]
    for child in children:
        assert child.stdin
        child.stdin.write(f'load {row} ""\nrun {steps}\n')
        child.stdin.close()
    usages = [os.wait4(child.pid, 0) for child in children]
    assert all(status == 0 for _, status, _ in usages)
    return max(usage.ru_utime + usage.ru_stime for _, _, usage in usages) * 1e3 / steps


def main() -> None:
    program = [str(Path(sys.argv[1])), "--mode", "serve"]
    wanted = re.compile(sys.argv[2] if len(sys.argv) > 2 else "")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-2:])
    torch.set_num_threads(1)
    print(f"PyTorch {torch.__version__} and pandas {pd.__version__}, on one thread\n")
    print("| Row | spool, ms | Peer, ms | Ratio |\n| --- | ---: | ---: | ---: |")
    for name, peer in torch_rows().items():
        if wanted.search(name):
            with Worker(Side("spool", program), 1) as worker:
                worker.ask(f'load cost/{name} ""')
                race(name, worker, peer, 5)
    for name, make in tables().items():
        if wanted.search(name):
            race_on_table(name, make(), program)

    print("\n| Row | Alone, ms | Beside another, ms | Ratio |\n| --- | ---: | ---: | ---: |")
    for row in filter(wanted.search, ("train/mlp", "train/cnn", "train/lstm", "train/gpt")):
        alone, beside = (cpu_time_of_a_step(program, row, count) for count in (1, 2))
        print(f"| `{row}` | {alone:.2f} | {beside:.2f} | {beside / alone:.2f} |", flush=True)


if __name__ == "__main__":
    main()
