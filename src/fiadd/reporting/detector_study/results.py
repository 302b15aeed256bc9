"""A detector study's records."""

from dataclasses import dataclass
from typing import Any

from fiadd.config import DetectorConfig, WorkflowConfig
from fiadd.experiments.stages.ready_detector.packaging import select_best_output

Record = dict[str, Any]
_TITLES = {"hatecheck": "HateCheck", "mentions": "Mentions (model-written)"}


@dataclass(frozen=True)
class DetectorResults:
    """`records` is complete: a report with a missing record is not written."""

    workflow: WorkflowConfig
    title: str
    config: DetectorConfig
    records: dict[str, Record]

    def get_title(self, dataset: str) -> str:
        return _TITLES.get(dataset) or self.workflow.datasets[dataset].title

    def get_test_scores(self, test: str, metric: str) -> tuple[Record, str, Record]:
        """Return the detector's scores, and the name and scores of the peer's best output."""
        outputs = self.records["peer"][test]
        output = select_best_output(outputs, metric)
        return self.records["detector"][test], output, outputs[output]
