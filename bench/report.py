"""The benchmark's targets, and its results as tables and as a chart."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from statistics import median

COMPILED, EAGER = OWN = "compiled", "eager"
MKL, OPENBLAS, JAX = PEERS = "libtorch MKL", "libtorch OpenBLAS", "JAX"
SIDES = (*OWN, *PEERS)

# How many times faster compiled spool aims to be than the fastest peer.
TARGETS = {
    "tape/chain": 1.6,
    "bcast/bias": 1.2,
    "bcast/column": 1.5,
    "bcast/channel": 1.5,
    "bcast/outer": 3.5,
    "bcast/narrow": 4,
    "bcast/interleaved": 6,
    "bcast/expand": 1.1,
    "seq/expand": 1.1,
    "seq/attention": 5,
    "fuse/block": 3,
    "grad/samples": 3.5,
    "train/tiny": 12,
    "train/pinn": 4,
    "train/mlp": 1.5,
    "train/cnn": 2.3,
    "train/lstm": 1.7,
    "train/gpt": 1.5,
    "fft/batch": 1,
    "train/fno": 1.5,
    "train/heat": 1.2,
    "train/table": 1.5,
}


@dataclass
class Memory:
    """A process's peak, in MiB."""

    whole: float
    above_idle: float


@dataclass
class Result:
    """One row on one count of threads. Times are in microseconds."""

    row: str
    threads: int
    times: dict[str, list[float]] = field(default_factory=dict)  # by side, for each round
    ways: dict[str, str] = field(default_factory=dict)  # of the peers that have a choice
    memory: dict[str, Memory] = field(default_factory=dict)
    difference: float = 0  # the largest between a peer's results and spool's
    floor: float | None = None  # the row's time at the machine's peak
    peak: str = ""

    def ratios(self, others: tuple[str, ...] = PEERS) -> list[float]:
        """In each round, the time of the one that is fastest over all rounds, over compiled's."""
        fastest = min((self.times[side] for side in others), key=median)
        return [theirs / ours for theirs, ours in zip(fastest, self.times[COMPILED])]

    def ratio(self, others: tuple[str, ...] = PEERS) -> float:
        return median(self.ratios(others))

    def meets_target(self) -> bool:
        return self.ratio() >= TARGETS[self.row]


Table = list[list[str]]


def on_threads(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"


def time_cells(result: Result) -> list[str]:
    times = [median(result.times[side]) for side in SIDES]
    return [
        result.row,
        *(f"{time:,.0f}" if time >= 100 else f"{time:.1f}" for time in times),
        f"{result.ratio((EAGER,)):.2f}x",
        f"{result.ratio():.2f}x",
        f"{min(result.ratios()):.2f}-{max(result.ratios()):.2f}",
        f"{TARGETS[result.row]}x",
        "yes" if result.meets_target() else "NO",
        f"{result.floor / times[0]:.0%} of {result.peak}" if result.floor else "",
    ]


def memory_cells(result: Result) -> list[str]:
    figures = (f"{each.whole:.1f} ({each.above_idle:.2f})" for each in result.memory.values())
    return [result.row, *figures]


def tables(results: list[Result]) -> Iterator[tuple[str, Table]]:
    counts = sorted({result.threads for result in results})
    for count in counts:
        head = ["Row", *SIDES, "Over eager", "Ratio", "Spread", "Target", "Met", "Share of peak"]
        body = [time_cells(each) for each in results if each.threads == count]
        yield f"Microseconds on {on_threads(count)}", [head, *body]
    for count in counts:
        head = ["Row", *SIDES]
        if body := [memory_cells(r) for r in results if r.threads == count and r.memory]:
            yield f"Peak MiB on {on_threads(count)}, whole (and above idle)", [head, *body]


def text(results: list[Result]) -> str:
    ways = [["Row", *PEERS]]
    for row in dict.fromkeys(result.row for result in results if result.ways):
        chosen = [result.ways for result in results if result.row == row]
        names = (dict.fromkeys(each.get(peer, "") for each in chosen) for peer in PEERS)
        ways.append([row, *map(" / ".join, names)])

    lines = []
    for title, table in [*tables(results), ("The peers' fastest ways", ways)]:
        widths = [max(map(len, column)) for column in zip(*table)]
        lines += ["", title]
        for first, *others in table:
            cells = [first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]
            lines.append("  ".join(cells).rstrip())
    met = sum(result.meets_target() for result in results)
    difference = max(result.difference for result in results)
    lines += ["", f"Targets met: {met} of {len(results)}. All sides agree within {difference:.0e}."]
    return "\n".join(lines)


def markdown(results: list[Result]) -> str:
    lines = []
    for title, (head, *body) in tables(results):
        rule = ["---"] + ["---:"] * (len(head) - 1)
        table = [head, rule, *([f"`{row}`", *cells] for row, *cells in body)]
        lines += [f"{title}:", "", *(f"| {' | '.join(cells)} |" for cells in table), ""]
    return "\n".join(lines)


def chart(results: list[Result]) -> str:
    """The ratios, as bars from 1x on a logarithmic scale. The colours suit any background."""
    grey, colours = "#7d8590", ["#2f81f7", "#db7b2b", "#2ea043", "#a371f7"]
    rows = list(dict.fromkeys(result.row for result in results))
    counts = sorted({result.threads for result in results})
    powers = [math.log2(result.ratio()) for result in results]
    lowest, highest = math.floor(min(*powers, 0)), math.ceil(max(*powers, 1))
    width, left, right, top, bar = 640, 165, 595, 52, 10
    pitch = bar * len(counts) + 8
    bottom = top + pitch * len(rows)

    def place(power: float) -> float:
        return round(left + (right - left) * (power - lowest) / (highest - lowest), 1)

    def label(x: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{x:g}" y="{y:g}" {style}>{words}</text>'

    def box(x: float, y: float, length: float, threads: int) -> str:
        colour = colours[counts.index(threads) % len(colours)]
        return f'<rect x="{x:g}" y="{y:g}" width="{length:g}" height="{bar - 1}" fill="{colour}"/>'

    title = "How many times faster compiled spool is than the fastest of libtorch and JAX"
    parts = [f"<title>{title}</title>", label(4, 16, title, 'font-size="14" font-weight="600"')]
    for i, count in enumerate(counts):
        parts += [box(4 + 90 * i, 28, bar - 1, count), label(18 + 90 * i, 37, on_threads(count))]
    for tick in range(lowest, highest + 1):
        line = f'd="M{place(tick)} {top - 4}V{bottom}" opacity="{0.25 if tick else 1}"'
        parts.append(f'<path {line} stroke="{grey}"/>')
        parts.append(
            label(place(tick), bottom + 15, f"{Fraction(2) ** tick}", 'text-anchor="middle"')
        )
    for i, row in enumerate(rows):
        parts.append(label(4, top + pitch * (i + 0.5), row))
    for result, power in zip(results, powers):
        y = top + pitch * rows.index(result.row) + bar * counts.index(result.threads)
        start, end = sorted((place(0), place(power)))
        parts.append(box(start, y, end - start, result.threads))
        parts.append(label(end + 4, y + bar - 2, f"{result.ratio():.2f}", 'font-size="10"'))

    size = f'width="{width}" height="{bottom + 22}" viewBox="0 0 {width} {bottom + 22}"'
    style = f'font-family="system-ui, sans-serif" font-size="12" fill="{grey}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"]
    )
