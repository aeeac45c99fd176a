"""The benchmark's Markdown: its tables, and the verdict on each speed target."""

import os
import re
import statistics
import textwrap
from pathlib import Path

import numpy as np

from bench.costs import COSTS
from bench.workloads import PRODUCTS, SIX, TEN

NOISE = 0.1
LEGEND = """
Milliseconds per step on {cores} cores of {processor}{peak}. The best peer is one process with all
the cores. "WxT" is `shoal run` with W workers of T threads, and in brackets is how many times as
fast as that peer it is. A session and libshoal have only that ratio, in the same order. The floor
is the arithmetic at the peak (a) or the bytes at the bandwidth (b), whichever takes longer, and "of
floor" is the share of that peak or bandwidth which `shoal run` reaches.
"""


def milliseconds(seconds, unit=1e-3):
    return np.format_float_positional(seconds / unit, 3, fractional=False, trim="-")


def print_cells(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_heading(*cells):
    print()
    print_cells(*cells)
    print_cells("---", *["---:"] * (len(cells) - 1))


def print_text(text, bullet=False):
    indents = ("- ", "  ") if bullet else ("", "")
    lines = textwrap.wrap(
        " ".join(text.split()),
        100,
        initial_indent=indents[0],
        subsequent_indent=indents[1],
        break_on_hyphens=False,
    )
    print("\n" * (not bullet) + "\n".join(lines), flush=True)


def print_legend(peak):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print_text(
        LEGEND.format(
            cores=len(os.sched_getaffinity(0)),
            processor=model[1] if model else os.uname().machine,
            peak=f", whose measured peak is {peak / 1e9:.0f} GFLOP/s" if peak else "",
        )
    )


class Table:
    """`shapes` are such as "2x1", and `interfaces` are those besides `shoal run`."""

    def __init__(self, shapes, interfaces):
        self.shapes, self.interfaces = shapes, interfaces

    def print_heading(self):
        print_heading("Workload", "Floor", "Best peer", *self.shapes, "Of floor", *self.interfaces)

    def print_row(self, row):
        def for_each_shape(interface, figure, form):
            names = [f"{interface} {shape}" for shape in self.shapes]
            return ", ".join(figure_cell(row, name, figure(name), form) for name in names)

        bound = "a" if row.arithmetic_floor > row.memory_floor else "b"
        print_cells(
            row.label,
            f"{milliseconds(row.floor)} {bound}" if row.floor else "",
            best_cell(row, "peer"),
            *(time_cell(row, f"run {shape}", "peer") for shape in self.shapes),
            for_each_shape("run", row.share, ".0%"),
            *(for_each_shape(each, row.speedup, ".2f") for each in self.interfaces),
        )

    def print_pairs(self, rows):
        rows = [row for row in rows if "pair" in row.kinds.values()]
        if rows:
            print_text("Against the best peer that has a process on each core:")
            print_heading("Workload", "Best peer", *self.shapes)
        for row in rows:
            cells = [time_cell(row, f"run {shape}", "pair") for shape in self.shapes]
            print_cells(row.label, best_cell(row, "pair"), *cells)


def figure_cell(row, engine, figure, form):
    return "FAILED" if engine in row.failures else format(figure, form) if figure else "-"


def time_cell(row, engine, kind):
    if engine not in row.turns:
        return figure_cell(row, engine, None, "")
    speedup = row.speedup(engine, kind)
    return milliseconds(row.seconds(engine)) + (f" ({speedup:.2f})" if speedup else "")


def best_cell(row, kind):
    best = row.best(kind)
    parts = [f"{milliseconds(row.seconds(best))} {best}"] if best else []
    return ", ".join(parts + [f"{name} FAILED" for name in row.failures if row.kinds[name] == kind])


def print_cost(cost, figures):
    """`figures` are by case and then by engine, with None for a failure."""
    print_text(f"{cost.title} In brackets: as a fraction of the best peer's.")
    engines = list(next(iter(figures.values())))
    print_heading("Workload", *(name.removeprefix("run ") for name in engines))
    for label, by_engine in figures.items():
        cells = []
        for name, figure in by_engine.items():
            ratio = name not in cost.peers and fraction(by_engine, name)
            text = milliseconds(figure, cost.unit) if figure else "FAILED"
            cells.append(f"{text} ({ratio:.2g})" if ratio else text)
        print_cells(label, *cells)


def fraction(by_engine, engine):
    peers = [figure for name, figure in by_engine.items() if figure and not name.startswith("run ")]
    return by_engine[engine] / min(peers) if peers and by_engine[engine] else None


def print_omissions(rows):
    reasons = {}  # for each, its engines and its rows
    for row in rows:
        siblings = [other for other in rows if other.workload == row.workload]
        for engine, reason in row.left_out.items():
            engines, labels = reasons.setdefault(reason, ({}, {}))
            is_always = all(engine in other.left_out for other in siblings)
            engines[engine.split()[0]] = labels[row.workload if is_always else row.label] = None
    if reasons:
        print_text("Left out:")
        print()
    for reason, (engines, labels) in reasons.items():
        print_text(f"{', '.join(engines)} from {', '.join(labels)}: {reason}.", bullet=True)


def among(rows, workloads, *sizes):
    names = [workload.name for workload in workloads]
    return [row for row in rows if row.workload in names and row.size in sizes]


def complete(rows, count):
    """A mean speaks for a group only if it has all of it."""
    return rows if len(rows) == count else []


def targets(rows, costs):
    """Each is its words, its bound, how its figures are summed up, and those for an engine."""
    mean = statistics.geometric_mean

    def speedups(rows, kind="peer"):
        rows = [row for row in rows if kind in row.kinds.values()]
        return lambda name: [row.speedup(name, kind) for row in rows if name in row.kinds]

    def shares(rows):
        return lambda name: [row.share(name) for row in rows if row.floor and name in row.kinds]

    def fractions(cost):
        cases = [f for f in costs.get(cost, {}).values() if f.keys() & set(COSTS[cost].peers)]
        return lambda name: [fraction(figures, name) for figures in cases if name in figures]

    ten = complete(among(rows, TEN, "middle"), len(TEN))
    thirty = complete(among(rows, TEN, "small", "middle", "large"), 3 * len(TEN))
    six = complete(among(rows, SIX, "middle"), len(SIX))
    mlp, transformer = (among(rows, [workload], "middle") for workload in SIX[:2])
    return [
        ("Best peer: mean of the ten, middle size", 2, mean, speedups(ten)),
        ("Best peer: mean of the ten, three sizes", 2, mean, speedups(thirty)),
        ("Best peer: worst row", 1 - NOISE, min, speedups(rows)),
        ("Two processes: mean of the six", 5, mean, speedups(six, "pair")),
        ("Two processes: mlp", 2, min, speedups(mlp, "pair")),
        ("Two processes: transformer", 1.6, min, speedups(transformer, "pair")),
        ("Share of the peak: worst large product", 0.85, min, shares(large_products(rows))),
        ("Share of the bandwidth: worst row", 0.8, min, shares(bound_by_memory(rows))),
        ("First step, as a fraction of JAX's", 1 / 3, max, fractions("first-step")),
        ("Memory, as a fraction of TensorFlow's: worst", 0.5, max, fractions("memory")),
    ]


def large_products(rows):
    return among(rows, PRODUCTS, "middle", "large")


def bound_by_memory(rows):
    """A small row's time is mostly the cost of a call."""
    return [
        r for r in rows if r.memory_floor > r.arithmetic_floor and r.size in ("middle", "large")
    ]


def verdict_cell(bound, summarise, figures):
    if not figures or not all(figures):
        return "FAILED" if figures else "-"
    figure = summarise(figures)
    is_met = figure <= bound if summarise is max else figure >= bound
    return f"{figure:.2f} {'met' if is_met else 'missed'}"


def print_verdict(rows, costs, table):
    runs = [f"run {shape}" for shape in table.shapes]
    others = [f"{each} {shape}" for each in table.interfaces for shape in table.shapes]
    print_text("The targets. Means are geometric.")
    print_heading("Target", "Bound", *table.shapes, *others)
    for words, bound, summarise, figures in targets(rows, costs):
        if any(map(figures, runs + others)):
            cells = [verdict_cell(bound, summarise, figures(name)) for name in runs + others]
            print_cells(words, f"{'≤' if summarise is max else '≥'} {bound:.2g}", *cells)
    print()
    for name in runs + others if rows else []:
        lost = [row for row in rows if (row.speedup(name) or 1) < 1 - NOISE]
        listed = ", ".join(f"{row.label} ({row.speedup(name):.2f})" for row in lost)
        print_text(f"Rows that {name} loses by more than the noise: {listed or 'none'}.", True)
    for words, chosen, bound in (
        ("Large products below 85% of the peak", large_products(rows), 0.85),
        ("Rows bound by memory below 80% of the bandwidth", bound_by_memory(rows), 0.8),
    ):
        short = [row.label for row in chosen if any((row.share(n) or 1) < bound for n in runs)]
        if chosen:
            print_text(f"{words}: {', '.join(short) or 'none'}.", True)
