"""Write the ready detector with a model card that has its test scores beside the peer's."""

__lazy_modules__ = [
    "fiadd.experiments.stages.ready_detector.pool",
    "fiadd.experiments.stages.ready_detector.relabeling",
    "fiadd.models.model",
    "fiadd.models.serialization",
]

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fiadd.errors import FiaddError
from fiadd.evaluation.hatecheck import sort_worst_first
from fiadd.experiments.records import read_record
from fiadd.experiments.stages.ready_detector.pool import MENTIONS
from fiadd.experiments.stages.ready_detector.relabeling import RELABELED_POSTS
from fiadd.models.metadata import Calibrator
from fiadd.models.model import Model
from fiadd.models.serialization import load_model, read_metadata, save_model

METRICS = {"macro_f1": "macro-F1", "auroc": "AUROC"}
_MENTIONS_NOTE = (
    "To counter identity-term bias, it was also trained on template sentences that mention, defend "
    "or attack groups. They are model-written and model-labelled. They share no template with "
    "HateCheck, but cover several of the same constructions, such as negation and quotation, so "
    "that test is less independent of training than the others."
)
_RELABELING_NOTE = (
    "Negative posts of one dataset were relabelled as hate where a classifier of another dataset "
    "flagged them. Those labels are model-labelled, and not the work of the datasets' annotators."
)


def select_best_output(outputs: Mapping[str, Mapping[str, Any]], metric: str) -> str:
    """Return the peer's output with the highest test score, a choice that favors the peer."""
    return max(outputs, key=lambda output: outputs[output][metric])


def sort_classes(model: "Model") -> "Model":
    """Return `model` with its outputs in sorted order, which scikit-learn's metrics assume."""
    metadata = model.metadata
    assert metadata.decision and metadata.head_only and not model.ngrams
    order = sorted(range(len(metadata.classes)), key=lambda index: str(metadata.classes[index]))

    def reorder_calibrator(calibrator: Calibrator) -> Calibrator:
        fields = {name: getattr(calibrator, name) for name in ("biases", "offsets")}
        return calibrator.model_copy(update={k: [x[i] for i in order] for k, x in fields.items()})

    tensors = model.get_head().get_tensors()
    tensors |= {name: tensors[name][order] for name in ("output.weight", "output.bias")}
    head_only = {"calibrator": reorder_calibrator(metadata.head_only.calibrator)}
    return replace(model, head=model.get_head().from_tensors(tensors)).with_metadata(
        classes=[metadata.classes[index] for index in order],
        decision=reorder_calibrator(metadata.decision),
        head_only=metadata.head_only.model_copy(update=head_only),
    )


def package_detector(
    *,
    output_directory: Path,
    detector: Path,
    detector_record: Path,
    peer_record: Path,
    definition: str,
    peer: str,
    credits: list[str],
    max_bytes: int,
) -> dict[str, Any]:
    """Return the directory's size, and the checksums that identify a copy of it."""
    results, peer_results = (read_record(x)["results"] for x in (detector_record, peer_record))
    scores: dict[str, Any] = {"out-of-domain tests": {}}
    for name, result in results.items():
        outputs, summary = peer_results[name], {}
        for metric, title in METRICS.items():
            best = select_best_output(outputs, metric)
            summary[title] = f"{result[metric]:.3f} (peer: {outputs[best][metric]:.3f}, by {best})"
        summary["positives found"] = f"{result['recall']:.0%}"
        summary["false-positive rate"] = f"{result['false_positive_rate']:.0%}"
        scores["out-of-domain tests"][name] = summary
        if "cases" in result:
            scores["HateCheck (Röttger et al. 2021)"] = sort_worst_first(result["cases"])
    model = sort_classes(load_model(detector))
    notes = [
        f"No test set was used for training or selection. The peer is `{peer}`, with the output "
        "that scores highest on each test, at a threshold of 0.5. Each HateCheck list starts with "
        "the cases on which this model fails most.",
        definition,
        f"It was trained on: {'; '.join(credits)}.",
        _RELABELING_NOTE if RELABELED_POSTS in model.metadata.data else "",
        _MENTIONS_NOTE if MENTIONS in model.metadata.data["training_posts"] else "",
    ]
    save_model(model.with_metadata(scores=scores, notes=[*filter(None, notes)]), output_directory)
    byte_count = sum(path.stat().st_size for path in output_directory.iterdir())
    if byte_count > max_bytes:
        raise FiaddError(f"The detector has {byte_count:,} bytes; max_bytes is {max_bytes:,}.")
    return {"bytes": byte_count, "checksums": read_metadata(output_directory).checksums}
