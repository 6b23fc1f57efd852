"""The studies' plots. Each is a function that draws on a figure, so that all are drawn in one style."""

import logging
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure

from sorter.evaluation.measure import Rate
from sorter.evaluation.report import names_in_matrix
from sorter.records import Array

Plot = Callable[[Figure], None]

# matplotlib's own font has no Chinese, so it falls back on whichever of these is installed.
CJK_FONTS = ["Noto Sans CJK SC", "Noto Sans CJK JP", "WenQuanYi Zen Hei", "Microsoft YaHei", "PingFang SC"]
LONGEST_LABEL = 32
MAPS_ACROSS = 6


def write_plot(path: Path, plot: Plot) -> list[str]:
    """Returns what the user should know about it."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    installed = font_manager.get_font_names()
    style: dict[Any, object] = {
        "font.family": ["DejaVu Sans", *(font for font in CJK_FONTS if font in installed)],
        "text.parse_math": False,  # a product's name may hold $
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings(record=True, action="always") as warned:
        figure = Figure(layout="constrained")
        plot(figure)
        figure.savefig(path, format="png", dpi=100)
    if any("missing from" in str(warning.message) for warning in warned or []):
        return ["Some letters are in no installed font, and show as boxes in the plots. Install fonts-noto-cjk."]
    return []


def lines(across: str, panels: Mapping[str, Mapping[str, Mapping[int, float]]], ticks: Iterable[int] = ()) -> Plot:
    """`panels` is by the quantity, then by the model, then by `across`."""

    def plot(figure: Figure) -> None:
        figure.set_size_inches(9, 3.6)
        for axes, (quantity, series) in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
        ):
            for name, values in series.items():
                axes.plot(list(values), list(values.values()), label=name)
            # One wild step at the start would flatten all the rest.
            usual = max((np.quantile(list(values.values()), 0.97) for values in series.values() if values), default=1)
            axes.set(xlabel=across, ylabel=quantity, ylim=(0, min(1.03 * axes.get_ylim()[1], 2 * usual)))
            axes.grid(alpha=0.3)
            if ticks:
                axes.set_xticks(list(ticks))
        axes.legend()

    return plot


def bars(rates: Mapping[str, Rate]) -> Plot:
    def plot(figure: Figure) -> None:
        figure.set_size_inches(7, 1 + 0.5 * len(rates))
        axes = figure.subplots()
        for row, right in enumerate(rates.values()):
            share, (low, high) = (right.count / right.of, right.interval) if right.of else (0, (0, 0))
            axes.barh(row, 100 * share, 0.6, color="#8db7d9")
            axes.plot([100 * low, 100 * high], [row, row], color="black")
            axes.text(100 * high + 1, row, f"{share:.1%}" if right.of else "collapsed", va="center")
        axes.set_yticks(range(len(rates)), list(rates))
        axes.set(xlabel="Right on the test photos, %, with the 95% interval", xlim=(0, 100))
        axes.invert_yaxis()

    return plot


def matrix(title: str, counts: Counter[tuple[str, str | None]]) -> Plot:
    def plot(figure: Figure) -> None:
        names = names_in_matrix(counts) or [min(counts)[0]]
        cells = np.array([[counts[truth, named] for named in names] for truth in names])
        shares = cells / np.maximum(1, cells.sum(axis=1, keepdims=True))
        labels = [name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 1]}…" for name in names]
        side_in = min(40, 3.5 + 0.3 * len(names))
        figure.set_size_inches(side_in, side_in)
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for row, column in np.argwhere(cells).tolist():
            colour = "white" if shares[row, column] > 0.6 else "black"
            axes.text(column, row, str(cells[row, column]), ha="center", va="center", color=colour, size=9)
        axes.set_xticks(range(len(names)), labels, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), labels)
        axes.set(title=title, xlabel="Named as", ylabel="Shown")

    return plot


def picture_rows(rows: Sequence[tuple[str, Mapping[str, Array]]]) -> Plot:
    """Each row has a title, and pictures by their captions: BGR, or one channel to be shown as heat."""

    def plot(figure: Figure) -> None:
        across = min(MAPS_ACROSS, max(len(pictures) for _, pictures in rows))
        depths = [-(-len(pictures) // across) for _, pictures in rows]
        figure.set_size_inches(1.8 * across, 2 * sum(depths) + 0.35 * len(rows))
        parts = figure.subfigures(len(rows), squeeze=False, height_ratios=depths)[:, 0]
        for part, depth, (title, pictures) in zip(parts, depths, rows, strict=True):
            part.suptitle(textwrap.fill(title, 18 * across))
            for place, (caption, picture) in enumerate(pictures.items(), 1):
                axes = part.add_subplot(depth, across, place)
                axes.imshow(picture[..., ::-1] if picture.ndim == 3 else picture, cmap="inferno")
                axes.set_title(caption, size=9)
                axes.set_axis_off()

    return plot
