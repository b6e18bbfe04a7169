"""Times published models in spool and in their fastest peer, in turns on one thread.

pretrained.py SPOOL_BENCH_PRETRAINED GPT2 SMOL MINILM RESNET RERANKER CLASSIFIER [REGEX].
README.md has the method.
"""

import re
import statistics
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import torch
from worker import Side, Worker

ROUNDS = 5
PEER = [sys.executable, "-B", "-s", "-W", "ignore"]
PEER.append(str(Path(__file__).parent / "peers/pretrained_side.py"))

program, gpt2, smol, minilm, resnet, reranker, classifier = sys.argv[1:8]
# Each row's model, the bytes of weights that a token reads, and its target.
ROWS = {
    "load/smol": (smol, 0, "2"),
    "decode/gpt2/16": (gpt2, 324e6, "1.2"),
    "decode/gpt2/900": (gpt2, 324e6 + 33e6, "1.2"),
    "decode/smol/16": (smol, 538e6, "1.45"),
    "decode/smol/900": (smol, 538e6 + 41e6, "1.45"),
    "decode/smol16/16": (smol, 269e6, "1.7 over float32"),
    "infer/resnet18": (resnet, 0, "1.1"),
    "tune/gpt2": (gpt2, 0, "1.4"),
    "tune/minilm": (minilm, 0, "1.7"),
    "embed/minilm": (minilm, 0, "2"),
    "rerank/minilm": (reranker, 0, "2"),
    "classify/distilbert": (classifier, 0, "2"),
}


def reading_speed() -> float:
    """Of one core, in bytes a second, from memory that no cache holds."""
    torch.set_num_threads(1)
    numbers, speeds = torch.ones(1 << 28), []
    for _ in range(5):
        start = time.perf_counter()
        numbers.sum()
        speeds.append(numbers.nbytes / (time.perf_counter() - start))
    return max(speeds)


def race(row: str, folder: str) -> tuple[list[list[float]], list[float], str]:
    """Each side's times and peak memory, and the peer's name."""
    sides = [Side("spool", [program, row, folder]), Side("peer", [*PEER, row, folder])]
    times: list[list[float]] = [[], []]
    is_loading = row.startswith("load/")
    for _ in range(ROUNDS if is_loading else 1):
        with ExitStack() as stack:
            workers = [stack.enter_context(Worker(side, 1, not is_loading)) for side in sides]
            for _ in range(1 if is_loading else ROUNDS):
                for own, worker in zip(times, workers, strict=True):
                    own.append(worker.time(0.5) / 1e3)
            peaks = [worker.mebibytes("VmHWM") for worker in workers]
    return times, peaks, workers[1].description


def main() -> None:
    speed = reading_speed()
    print(f"One core reads {speed / 1e9:.1f} GB/s.\n")
    print("| Row | spool, ms | Peer, ms | Peer | Ratio | Target | Of that speed | Peak MiB |")
    print("| --- | ---: | ---: | --- | ---: | ---: | ---: | ---: |")
    for row, (folder, read, target) in ROWS.items():
        if not re.search(sys.argv[8] if len(sys.argv) > 8 else "", row):
            continue
        times, peaks, peer = race(row, folder)
        own, other = map(statistics.median, times)
        ratio = statistics.median(theirs / ours for ours, theirs in zip(*times, strict=True))
        share = f"{read / speed / own * 1e3:.0%}" if read else ""
        cells = [f"`{row}`", f"{own:.1f}", f"{other:.1f}", peer, f"{ratio:.2f}", target, share]
        print("|", " | ".join(cells), f"| {peaks[0]:.0f} / {peaks[1]:.0f} |", flush=True)


main()
