"""The report's charts, each as an SVG document."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from sklearn.metrics import precision_recall_curve, roc_curve

from cxr_ray.scoring.cases import Cases
from cxr_ray.scoring.intervals import Estimate
from cxr_ray.scoring.metrics import Floats, confidence_bins

_PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#333333"]
_GRAY = "#8a8f98"
_STYLE: dict[Any, Any] = {
    "svg.hashsalt": "cxr-ray",  # the same chart gives the same bytes
    "text.parse_math": False,  # a $ in a label is a dollar sign
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=_PALETTE),
    "legend.frameon": False,
    "legend.fontsize": 8,
}

Curve = tuple[Floats, Floats]


def chart(draw: Callable[[Axes], object], size: tuple[float, float] = (3.7, 3.2)) -> bytes:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(size, layout="constrained")
        draw(figure.subplots())
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return svg.getvalue()


def roc_points(cases: Cases, positive: int) -> Curve:
    false_rate, true_rate, _ = roc_curve(cases.labels == positive, cases.probs[:, positive])
    return false_rate, true_rate


def precision_points(cases: Cases, positive: int) -> Curve:
    precision, recall, _ = precision_recall_curve(
        cases.labels == positive, cases.probs[:, positive]
    )
    return recall, precision


def reliability_points(cases: Cases) -> Curve:
    bins, confidence, correct = confidence_bins(cases.labels, cases.probs)
    used = np.unique(bins)
    means = np.array(
        [[values[bins == at].mean() for at in used] for values in (confidence, correct)]
    )
    return means[0], means[1]


def curves(
    lines: Mapping[str, Curve], x: str, y: str, diagonal: bool = False, marker: str = ""
) -> bytes:
    def draw(axes: Axes) -> None:
        if diagonal:
            axes.plot([0, 1], [0, 1], color="#d0d4da", linewidth=1)
        handles = [axes.plot(*line, marker=marker, markersize=4)[0] for line in lines.values()]
        axes.set(xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.legend(handles, list(lines), loc="best")

    return chart(draw)


def comparison(models: Mapping[str, Estimate], probes: Mapping[str, Estimate], x: str) -> bytes:
    rows = [(name, score, _PALETTE[0]) for name, score in models.items()]
    rows += [(f"probe: {name}", score, _GRAY) for name, score in probes.items()]

    def draw(axes: Axes) -> None:
        for at, (_, score, colour) in enumerate(rows):
            axes.plot([score.low, score.high], [at, at], color=colour, linewidth=2)
            axes.plot(score.value, at, "o", color=colour)
        axes.set_yticks(range(len(rows)), [name for name, _, _ in rows])
        axes.set(xlabel=x, ylim=(len(rows) - 0.5, -0.5))
        axes.grid(axis="x", color="#e8eaee")

    return chart(draw, (4.4, 0.8 + 0.24 * len(rows)))


def learning(history: Sequence[Mapping[str, float]], measure: str) -> bytes:
    def draw(axes: Axes) -> None:
        for fold in sorted({row["fold"] for row in history}):
            rows = [row for row in history if row["fold"] == fold]
            for key, colour in zip((measure, f"val_{measure}"), _PALETTE, strict=False):
                axes.plot(
                    [row["epoch"] for row in rows],
                    [row[key] for row in rows],
                    color=colour,
                    alpha=0.7,
                    marker="." if len(rows) < 20 else "",
                )
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        axes.set(xlabel="Epoch", ylabel=measure.capitalize())
        axes.legend(["training", "validation"])

    return chart(draw, (3.7, 2.6))


def grouped_bars(table: Mapping[str, Mapping[Any, float]], x: str, y: str) -> bytes:
    """One colour for each key of `table`, and one cluster of bars for each key within."""
    clusters = sorted({key for bars in table.values() for key in bars})
    width = 0.85 / len(table)

    def draw(axes: Axes) -> None:
        for at, (name, bars) in enumerate(table.items()):
            offsets = np.arange(len(clusters)) + (at - (len(table) - 1) / 2) * width
            axes.bar(offsets, [bars.get(key, np.nan) for key in clusters], width, label=name)
        axes.set_xticks(range(len(clusters)), [str(key) for key in clusters])
        axes.set(xlabel=x, ylabel=y, ylim=(0, 1))
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))

    return chart(draw, (7.5, 3.2))
