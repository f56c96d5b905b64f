"""Draws the results of speed.py."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DATASET_LABELS = {
    "speech": "Short files",
    "meetings": "Real meetings",
    "hour": "One file of an hour",
    "avx2": "AVX2 forced",
}
SERIES = {
    "limit": ("Hardware limit", "#c9ced6"),
    "scribed": ("scribed", "#1f63d6"),
    "baseline": ("Baseline", "#d9822b"),
}


def compute_speeds(results: dict) -> dict[str, dict[str, float]]:
    """Returns each series' speed as a multiple of real time, by row label."""
    rows = {
        label: (results[name]["audio_s"], results[name]) for name, label in DATASET_LABELS.items() if name in results
    }
    clips = {seconds: results["encoder"][seconds] for seconds in ("3", "10", "30") if "encoder" in results}
    rows |= {f"Encoder alone, {seconds} s": (1000 * int(seconds), times) for seconds, times in clips.items()}
    return {
        label: {key: audio / times[key] for key in SERIES if times.get(key)} for label, (audio, times) in rows.items()
    }


def draw_chart(cpu: str, results: dict, path: Path) -> None:
    rows = compute_speeds(results)
    figure = Figure(figsize=(7.5, 1.3 + 0.6 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for index, (key, (name, color)) in enumerate(SERIES.items()):
        bars = {row + 0.28 * (index - 1): speeds[key] for row, speeds in enumerate(rows.values()) if key in speeds}
        axes.bar_label(axes.barh(list(bars), list(bars.values()), 0.26, color=color, label=name), fmt=" %.1f")
    axes.set(yticks=range(len(rows)), yticklabels=list(rows), xlabel="Times real time", title=cpu)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(SERIES), frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
