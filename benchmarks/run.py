"""Time mlarray beside its peers, print Markdown tables, and draw one chart."""

import argparse
import statistics

import beyond
import boundary
import container
import conversion
import devices

import mlarray as ml

HOST_SUITES = [*conversion.SUITES, *container.SUITES, *boundary.SUITES, *beyond.SUITES]
SUITES = {suite.__name__: suite for suite in [*HOST_SUITES, *devices.SUITES]}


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", help=f"by default all for the host: {', '.join(SUITES)}"
    )
    parser.add_argument("--chart", default="benchmarks.png", help="where to save the chart")
    arguments = parser.parse_args()
    names = arguments.suites or [suite.__name__ for suite in HOST_SUITES]
    if unknown := set(names) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    with ml.using_device("cpu"):
        draw({name: report(SUITES[name]) for name in names}, arguments.chart)
