"""One side of the benchmark, as a process that obeys the commands in worker.h."""

import os
import re
import signal
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

# Settings of the caller's that would slow a side down, or change its count of threads.
UNWANTED = ("OPENBLAS_", "OMP_", "GOMP_", "KMP_", "MKL_", "MALLOC_", "SPOOL_", "XLA_", "JAX_")

# What mallopt sets: glibc then reuses freed pages, and does not return them to the system.
PAGE_REUSE = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 34)}


class BenchmarkError(Exception):
    pass


@dataclass(frozen=True)
class Side:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)


class Worker:
    """Runs on as many cores as it has threads. It is stopped between commands, so that threads
    which spin for more work take nothing from the side that is being timed."""

    def __init__(self, side: Side, threads: int, reuse_pages: bool = False) -> None:
        self.name = side.name
        cores = sorted(os.sched_getaffinity(0))[-threads:]
        environment = {k: v for k, v in os.environ.items() if not k.startswith(UNWANTED)}
        environment |= side.environment | (PAGE_REUSE if reuse_pages else {})
        paths = [str(Path(__file__).parent), environment.get("PYTHONPATH")]  # for protocol.py
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        self.process = subprocess.Popen(
            ["taskset", "--cpu-list", ",".join(map(str, cores)), *side.command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment | {"OMP_NUM_THREADS": str(threads)},
        )
        try:
            self.description = self._answer("starting")
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def ask(self, command: str) -> str:
        self.process.send_signal(signal.SIGCONT)
        print(command, file=self.process.stdin, flush=True)
        return self._answer(command)

    def time(self, seconds: float) -> float:
        """The median microseconds of an iteration."""
        return float(self.ask(f"time {seconds}"))

    def mebibytes(self, name: str) -> float:
        """A field of the process's status, such as VmHWM."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(rf"^{name}:\s*(\d+) kB", status, re.MULTILINE)[0]) / 1024

    def _answer(self, command: str) -> str:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            raise BenchmarkError(f"{self.name} ended with {self.process.wait()} at: {command}")
        self.process.send_signal(signal.SIGSTOP)
        return line.strip()
