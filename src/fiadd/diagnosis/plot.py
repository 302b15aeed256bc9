"""Plots of a cosine similarity ratio and of a kappa matrix."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from fiadd.diagnosis.columns import get_natural_sort_key

MAX_PLOTTED_ANNOTATORS = 40
_MAX_ANNOTATED_SIZE = 15  # A larger matrix has no room for numbers in its cells.
_MAX_NAME_LENGTH = 24


def plot_ratio(table: pd.DataFrame, numerator: str, denominator: str) -> Figure:
    """Plot each word's interval from `cosine_ratio`. Markers are filled where p <= 0.05."""
    table = table.dropna(subset="ratio").sort_values("ratio", ignore_index=True)
    figure = Figure(figsize=(7, 1.4 + 0.24 * len(table)), layout="constrained")
    axes = figure.add_subplot()
    axes.axvline(1, color="0.5", linewidth=0.8, linestyle="--")
    # The blue and the vermilion are from the colorblind-safe Okabe-Ito palette.
    styles = {
        denominator: (f"near {denominator}", "#0072B2", "o"),
        "shared": ("near both", "0.35", "^"),
        numerator: (f"near {numerator}", "#D55E00", "s"),
    }
    for group, (label, color, marker) in styles.items():
        words = table[table["nearest_to"] == group]
        axes.hlines(words.index, words["lower"], words["upper"], color=color, linewidth=1)
        face_colors = [color if p_value <= 0.05 else "white" for p_value in words["p_value"]]
        axes.scatter(
            words["ratio"], words.index, c=face_colors, edgecolors=color, marker=marker, zorder=3
        )
        axes.plot([], [], color=color, marker=marker, label=label)
    axes.set_yticks(table.index, table["word"], parse_math=False)
    axes.set_xlabel(f"cosine with {numerator} / cosine with {denominator}", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    for text in figure.legend(loc="outside upper center", ncols=3, frameon=False).get_texts():
        text.set_parse_math(False)
    return figure


def plot_kappa(kappa: pd.DataFrame, max_annotators: int = MAX_PLOTTED_ANNOTATORS) -> Figure:
    """Plot `Agreement.kappa` as a heat map, for the annotators with the most defined pairs."""
    total_count, kappa = len(kappa), kappa.rename(index=str)
    selected = np.argsort(-kappa.count().to_numpy(), kind="stable")[:max_annotators]
    selected = np.array(sorted(selected, key=lambda row: get_natural_sort_key(kappa.index[row])))
    values = kappa.to_numpy()[np.ix_(selected, selected)]
    np.fill_diagonal(values, np.nan)
    names = [
        name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 3]}..."
        for name in kappa.index[selected]
    ]
    size = np.clip(2.5 + 0.45 * len(names), 4.5, 9)
    figure = Figure(figsize=(size + 1, size), layout="constrained")
    axes = figure.add_subplot()
    image = axes.imshow(values, colormaps["RdBu"].with_extremes(bad="0.8"), vmin=-1, vmax=1)
    figure.colorbar(image, label="Cohen's kappa (gray: undefined)", shrink=0.8)
    axes.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    subset = "" if len(names) == total_count else f": the {len(names)} with the most pairs"
    axes.set_title(f"Agreement between annotators{subset}")
    if len(names) <= _MAX_ANNOTATED_SIZE:
        for row, column in np.argwhere(~np.isnan(values)):
            value = values[row, column]
            color = "white" if abs(value) > 0.65 else "black"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=color, size=9)
    return figure
