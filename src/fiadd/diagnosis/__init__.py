"""Where annotators and models disagree: agreement, embedding regression, probes and audits."""

# Measuring agreement must not wait for scikit-learn and formulaic to import.
__lazy_modules__ = [
    "fiadd.diagnosis.agreement.analysis",
    "fiadd.diagnosis.annotators",
    "fiadd.diagnosis.audit",
    "fiadd.diagnosis.contexts",
    "fiadd.diagnosis.corpus",
    "fiadd.diagnosis.encoder_words",
    "fiadd.diagnosis.groups",
    "fiadd.diagnosis.probe",
    "fiadd.diagnosis.regression",
    "fiadd.diagnosis.similarity",
    "fiadd.diagnosis.vectors",
]

from fiadd.diagnosis.agreement.analysis import measure_agreement
from fiadd.diagnosis.annotators import annotator_effects
from fiadd.diagnosis.audit import audit_labels
from fiadd.diagnosis.contexts import embed_contexts
from fiadd.diagnosis.corpus import Corpus
from fiadd.diagnosis.encoder_words import encoder_vectors
from fiadd.diagnosis.groups import group_contexts
from fiadd.diagnosis.probe import linear_probe
from fiadd.diagnosis.regression import regress
from fiadd.diagnosis.similarity import (
    cosine_ratio,
    explain_effects,
    nearest_contexts,
    nearest_words,
)
from fiadd.diagnosis.vectors import WordVectors, learn_transform, read_transform, read_vectors

__all__ = [
    "Corpus",
    "WordVectors",
    "annotator_effects",
    "audit_labels",
    "cosine_ratio",
    "embed_contexts",
    "encoder_vectors",
    "explain_effects",
    "group_contexts",
    "learn_transform",
    "linear_probe",
    "measure_agreement",
    "nearest_contexts",
    "nearest_words",
    "read_transform",
    "read_vectors",
    "regress",
]
