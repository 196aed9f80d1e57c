"""Time mlarray beside its peers, print Markdown tables, and draw one chart."""

import argparse
import os
import statistics
from importlib import import_module

import harness
from harness import install_stand_in

import mlarray as ml

HOST_MODULES = [
    "conversion",
    "container",
    "reductions",
    "boundary",
    "batches",
    "algorithms",
    "beyond",
]


def suites_named(name):
    """Return a module's suites, or the one that is named as module.suite."""
    module, _, suite = name.partition(".")
    return [getattr(import_module(module), suite)] if suite else import_module(module).SUITES


def duration(seconds):
    scale, unit = (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    value = seconds * scale
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def report(suite):
    print(f"\n### {suite.__doc__}\n")
    print("| Work | mlarray | Peer | Its time | Speed-up | Note |\n|---|--:|---|--:|--:|---|")
    speedups = []
    for row in suite():
        speedups.append(row.speedup)
        cells = row.work, duration(row.ours), row.peer, duration(row.theirs), f"{row.speedup:.2f}x"
        print("|", " | ".join([*cells, row.note]), "|", flush=True)
    print(f"\nGeometric mean {statistics.geometric_mean(speedups):.2f}x.")
    return speedups


def draw(results, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(8, 1.2 + 0.3 * len(results)), layout="constrained")
    for place, speedups in enumerate(results.values()):
        colours = ["tab:blue" if speedup >= 1 else "tab:red" for speedup in speedups]
        axes.scatter(speedups, [place] * len(speedups), s=22, c=colours, alpha=0.6)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(results)), [name.replace("_", " ") for name in results])
    axes.invert_yaxis()
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("Speed-up over the peer; one dot for each case")
    axes.grid(alpha=0.2)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    os.environ.setdefault("SCIPY_ARRAY_API", "1")  # for scikit-learn on a device
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help="such as conversion, or devices.sycl")
    parser.add_argument("--chart", help="where to save it; benchmarks.png for a full run")
    parser.add_argument("--stand-in", action="store_true", help="rehearse CUDA; times mean nothing")
    arguments = parser.parse_args()
    if arguments.stand_in:
        install_stand_in()
        harness.ROUNDS = 1
    suites = [suite for name in arguments.suites or HOST_MODULES for suite in suites_named(name)]
    with ml.using_device("cpu"):
        results = {suite.__name__: report(suite) for suite in suites}
    if arguments.chart or not arguments.suites:
        draw(results, arguments.chart or "benchmarks.png")
