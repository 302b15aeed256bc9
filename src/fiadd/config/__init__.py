"""The schema of params.yaml. docs/configuration.md describes each key."""

from fiadd.config.detector import DetectorConfig
from fiadd.config.loading import load_config
from fiadd.config.sections import Variant
from fiadd.config.study import LSTM, TFIDF, DiagnosisConfig, Grid, StudyConfig
from fiadd.config.workflow import WorkflowConfig

__all__ = [
    "LSTM",
    "TFIDF",
    "DetectorConfig",
    "DiagnosisConfig",
    "Grid",
    "StudyConfig",
    "Variant",
    "WorkflowConfig",
    "load_config",
]
