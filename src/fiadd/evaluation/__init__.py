"""Scores, confidence intervals, hypothesis tests and latent-space metrics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fiadd.evaluation.alignment import compare_tables as compare_tables
    from fiadd.evaluation.comparison import compare_classifiers as compare_classifiers
    from fiadd.evaluation.hatecheck import evaluate_hatecheck as evaluate_hatecheck
    from fiadd.evaluation.plots import plot_calibration as plot_calibration
    from fiadd.evaluation.plots import plot_precision_recall as plot_precision_recall
    from fiadd.evaluation.report import evaluate_probabilities as evaluate_probabilities
    from fiadd.evaluation.thresholds import apply_threshold as apply_threshold
    from fiadd.evaluation.thresholds import select_threshold as select_threshold

_EXPORT_MODULES = {
    "apply_threshold": "thresholds",
    "compare_classifiers": "comparison",
    "compare_tables": "alignment",
    "evaluate_hatecheck": "hatecheck",
    "evaluate_probabilities": "report",
    "plot_calibration": "plots",
    "plot_precision_recall": "plots",
    "select_threshold": "thresholds",
}
__all__ = list(_EXPORT_MODULES)


def __getattr__(name: str) -> Any:
    # Every submodule import runs this file, and must not load pandas, SciPy or matplotlib.
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)
