"""Times spool against libtorch and JAX, interleaved. README.md in this folder has the method."""

import argparse
import os
import random
import re
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import report
from agreement import check_agreement
from report import COMPILED, EAGER, JAX, MKL, OPENBLAS, OWN, PEERS, SIDES, TARGETS, Memory, Result
from worker import BenchmarkError, Side, Worker

MACHINE = "machine"
PEAK_FLOPS = 20_000_000  # long enough for the start of the threads not to count


def sides(build: Path, cache: Path, threads: int) -> dict[str, Side]:
    # What XLA compiles depends on the count of cores.
    compiled = {
        "JAX_COMPILATION_CACHE_DIR": str(cache / f"jax-compiled-{threads}"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    every = [
        Side(COMPILED, [str(build / "spool_bench"), "--mode", "serve", "--compiled"]),
        Side(EAGER, [str(build / "spool_bench"), "--mode", "serve"]),
        Side(MKL, [str(build / "libtorch-mkl")]),
        Side(OPENBLAS, [str(build / "libtorch-openblas")]),
        Side(JAX, [sys.executable, str(Path(__file__).parent / "peers/jax_side.py")], compiled),
        Side(MACHINE, [str(build / "spool_bench_peak")]),
    ]
    return {side.name: side for side in every}


class Contest:
    """All the sides on one row and one count of threads: loaded, checked, and ready to be timed."""

    def __init__(self, row: str, threads: int, workers: dict[str, Worker], folder: Path) -> None:
        self.row, self.workers = row, workers
        self.inputs, self.expected, self.actual = (
            folder / name for name in ("inputs", "expected", "actual")
        )
        self.result = Result(row, threads)
        self.loads = dict.fromkeys(OWN, f'load {row} ""')

        flops, read, written = workers[EAGER].ask(f'load {row} "{self.inputs}"').split()
        self.flops, self.bytes = float(flops), int(read) + int(written)
        workers[EAGER].ask(f'results "{self.expected}"')
        workers[COMPILED].ask(self.loads[COMPILED])
        self.check(COMPILED, COMPILED)
        workers[MACHINE].ask(f"load {PEAK_FLOPS if self.flops else 0} {read} {written}")
        for peer in PEERS:
            self.load_fastest_way(peer)

    def check(self, side: str, title: str) -> None:
        self.workers[side].ask(f'results "{self.actual}"')
        difference = check_agreement(self.row, title, self.expected, self.actual)
        self.result.difference = max(self.result.difference, difference)

    def load_fastest_way(self, peer: str) -> None:
        worker = self.workers[peer]
        load = f'load {self.row} "{self.inputs}" '
        count = int(worker.ask(load + "0").split()[0])
        for number in range(count):
            way = worker.ask(load + str(number)).split()[1]
            self.check(peer, f"{peer} ({way})")

        def trial(number: int) -> float:
            worker.ask(load + str(number))
            return worker.time(0.02)

        self.loads[peer] = load + str(min(3 * list(range(count)), key=trial) if count > 1 else 0)
        way = worker.ask(self.loads[peer]).split()[1]
        if count > 1:
            self.result.ways[peer] = way

    def time_round(self, seconds: float) -> None:
        for name in random.sample(SIDES, len(SIDES)):
            self.result.times.setdefault(name, []).append(self.workers[name].time(seconds))
        if self.flops or self.bytes:
            time = self.workers[MACHINE].time(seconds / 4)
            floor = time * self.flops / PEAK_FLOPS if self.flops else time
            if self.result.floor is None or floor < self.result.floor:
                self.result.floor = floor
                rate = (self.flops or self.bytes) / floor / 1e3
                self.result.peak = f"{rate:.0f} {'GFLOP/s' if self.flops else 'GB/s'}"

    def measure_memory(self, side: Side) -> None:
        with Worker(side, self.result.threads) as worker:
            idle = worker.mebibytes("RssAnon")
            worker.ask(self.loads[side.name])
            worker.time(0.1)
            whole = worker.mebibytes("VmHWM")
            # The libraries' code is idle footprint too, though it is paged in only when it runs.
            self.result.memory[side.name] = Memory(
                whole, whole - idle - worker.mebibytes("RssFile")
            )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench.sh",
        description="Times spool against libtorch and JAX.",
        epilog="scripts/bench.sh --near [REGEX] times spool alone, at sizes near each row's.",
    )
    cores = len(os.sched_getaffinity(0))
    option = parser.add_argument
    option("regex", nargs="?", default="", metavar="REGEX", help="the rows to run (default: all)")
    option("--threads", type=int, nargs="+", default=[1, 2][:cores], metavar="N", help="(1 2)")
    option("--rounds", type=int, default=9, metavar="N", help="(%(default)s)")
    option("--seconds", type=float, default=0.08, metavar="S", help="a turn's (%(default)s)")
    option("--no-memory", action="store_true", help="skip the train rows' peak memory")
    option("--markdown", type=Path, metavar="FILE", help="write the tables there too")
    option("--svg", type=Path, metavar="FILE", help="write a bar chart of the ratios")
    option("--build", type=Path, required=True, help=argparse.SUPPRESS)
    option("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    try:
        arguments.rows = [row for row in TARGETS if re.search(arguments.regex, row)]
    except re.error as error:
        parser.error(f"{arguments.regex!r} is no regular expression: {error}")
    if not arguments.rows:
        parser.error(f"{arguments.regex!r} matches none of: {' '.join(TARGETS)}")
    if not all(1 <= count <= cores for count in arguments.threads):
        parser.error(f"--threads takes counts from 1 to this machine's {cores} cores")
    if arguments.rounds < 1 or not 0 < arguments.seconds < float("inf"):
        parser.error("--rounds and --seconds take positive numbers")
    for path in (arguments.markdown, arguments.svg):
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    return arguments


def run(arguments: argparse.Namespace) -> None:
    results = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="spool-bench-")))
        entrants = {n: sides(arguments.build, arguments.cache, n) for n in arguments.threads}
        teams = {
            threads: {
                name: stack.enter_context(Worker(side, threads, reuse_pages=name in PEERS))
                for name, side in each.items()
            }
            for threads, each in entrants.items()
        }
        for name, worker in teams[max(teams)].items():
            print(f"{name}: {worker.description}", flush=True)

        for row in arguments.rows:
            contests = [Contest(row, threads, team, folder) for threads, team in teams.items()]
            for _ in range(arguments.rounds):
                for contest in contests:
                    contest.time_round(arguments.seconds)
            for contest in contests:
                if row.startswith("train/") and not arguments.no_memory:
                    for name in SIDES:
                        contest.measure_memory(entrants[contest.result.threads][name])
                results.append(contest.result)
            ratios = " ".join(f"{contest.result.ratio():6.2f}x" for contest in contests)
            difference = max(contest.result.difference for contest in contests)
            print(f"{row:<18}{ratios}   agrees within {difference:.0e}", file=sys.stderr)

    print(report.text(results))
    if arguments.markdown:
        arguments.markdown.write_text(report.markdown(results))
    if arguments.svg:
        arguments.svg.write_text(report.chart(results))


if __name__ == "__main__":
    # A stopped worker cannot see its input end, so every way out has to pass through run().
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        run(parse_arguments())
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
