"""The measurements, printed as the tables of docs/performance.md."""

from pathlib import Path

from rig import Figures, Rig, medians
from workloads import WORKLOADS

RATE = "per_cpu_second"


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def report(rig: Rig, servers: list[str], rounds: int, chart: Path | None) -> None:
    rig.grow(1000)
    results = {}
    row("workload", "CoreDNS", "corepy", "ratio", "corepy failed")
    row("---", *["---:"] * 4)
    for workload in WORKLOADS:
        theirs, ours = results[workload] = medians(rig.throughput, servers, rounds, workload)
        ratio = ours[RATE] / theirs[RATE]
        rates = (f"{round(figures[RATE], -2):,.0f}" for figures in (theirs, ours))
        row(workload, *rates, f"{ratio:.2f}", f"{ours['failed_percent']}%")
    if chart:
        chart.write_text(draw(results))

    def compare(what: str, pair: list[Figures], key: str) -> None:
        row(what, pair[0][key], pair[1][key])

    print()
    row("measure", "CoreDNS", "corepy")
    row("---", "---:", "---:")
    changes = [figures["changes_per_second"] for figures in results["churn"]]
    row("endpoint changes a second in `churn`", *map(round, changes))
    peaks = [{"peak": round(max(r[n]["peak_mib"] for r in results.values()))} for n in (0, 1)]
    compare("peak MiB on any workload, 1,000 Services", peaks, "peak")
    compare("seconds to ready, 1,000 Services", results["repeat"], "ready_seconds")
    latency = medians(rig.latency, servers, rounds)
    compare("99th percentile in ms at 5,000 queries a second", latency, "p99_ms")
    compare("percent of a core when idle", medians(rig.idle, servers, 1), "idle_percent")

    rig.grow(10_000)
    large = medians(rig.throughput, servers, rounds, "repeat")
    compare("seconds to ready, 10,000 Services", large, "ready_seconds")
    shares = [round(a[RATE] / b[RATE], 2) for a, b in zip(large, results["repeat"], strict=True)]
    row("`repeat` at 10,000 Services, as a share of 1,000", *shares)
    relist = rig.relist(servers[1])
    peak, pause = round(max(relist["peak_mib"], large[1]["peak_mib"])), round(relist["pause_ms"])
    what = "peak MiB, 10,000 Services (corepy: through a relist)"
    row(what, round(large[0]["peak_mib"]), peak)
    row("longest pause in ms, under load and through that relist", "", pause)


def draw(results: dict[str, list[Figures]]) -> str:
    """A pair of bars for each workload."""
    scale = 480 / max(figures[RATE] for pair in results.values() for figures in pair)
    height = 50 + 44 * len(results)
    shapes = [
        f'<rect width="720" height="{height}" fill="white"/>',
        '<text x="10" y="22" font-weight="bold">Replies per CPU-second</text>',
    ]
    for index, (workload, pair) in enumerate(results.items()):
        top = 40 + 44 * index
        shapes.append(f'<text x="10" y="{top + 21}">{workload}</text>')
        styles = ("CoreDNS", "#9aa5b1", top), ("corepy", "#1f6fb2", top + 17)
        for figures, (name, colour, y) in zip(pair, styles, strict=True):
            width, label = round(figures[RATE] * scale), f"{round(figures[RATE], -2):,.0f}"
            shapes.append(f'<rect x="90" y="{y}" width="{width}" height="15" fill="{colour}"/>')
            shapes.append(f'<text x="{96 + width}" y="{y + 12}">{name} {label}</text>')
    frame = f'viewBox="0 0 720 {height}" width="720" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *shapes, "</svg>\n"])
