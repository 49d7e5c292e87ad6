"""Accuracy against speed."""

from pathlib import Path

from matplotlib import style
from matplotlib.figure import Figure

PAPER_F1 = 75.1


def draw(points: dict[str, tuple[float, float]], bert_speed: float, path: Path) -> None:
    """`points` holds each system's words per CPU second and GENIA test F1."""
    style.use({"svg.fonttype": "none", "svg.hashsalt": "hyperspan"})
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.axhline(
        PAPER_F1, color="grey", linestyle="--", linewidth=1, label="best F1 in Wang and Lu (2018)"
    )
    axes.axvline(
        bert_speed,
        color="grey",
        linestyle=":",
        linewidth=1,
        label="speed of a BERT-base tagger, int8",
    )
    for name, point in points.items():
        axes.scatter(*point, zorder=3)
        axes.annotate(name, point, xytext=(0, 7), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="words per CPU second", ylabel="GENIA test F1")
    axes.margins(0.15, 0.25)
    axes.legend(loc="lower right", frameon=False, fontsize="small")
    figure.savefig(path, metadata={"Date": None, "Creator": None})
